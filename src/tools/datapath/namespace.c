#include "tools/datapath/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The host's namespace while the process is in another, and -1 otherwise. */
static int way_back = -1;

static int open_current(void)
{
    return open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
}

static int fail(const char *action, struct reason *reason)
{
    int error = reason_set(reason, -errno, "cannot %s a network namespace: %s%s", action,
                           strerror(errno), errno == EPERM ? "; that needs CAP_SYS_ADMIN" : "");

    if (way_back >= 0)
        close(way_back);
    way_back = -1;
    return error;
}

int namespace_create(struct reason *reason)
{
    if ((way_back = open_current()) < 0 || unshare(CLONE_NEWNET))
        return fail("create", reason);

    int created = open_current();
    if (created < 0)
        created = reason_set(reason, -errno, "cannot open a namespace: %s", strerror(errno));
    namespace_leave();
    return created;
}

int namespace_enter(int netns, struct reason *reason)
{
    if (netns != NAMESPACE_HOST && ((way_back = open_current()) < 0 || setns(netns, CLONE_NEWNET)))
        return fail("enter", reason);
    return 0;
}

void namespace_leave(void)
{
    if (way_back < 0)
        return;
    /* The process would go on to configure a tenant's namespace as if it were the host's. */
    if (setns(way_back, CLONE_NEWNET))
        abort();
    close(way_back);
    way_back = -1;
}
