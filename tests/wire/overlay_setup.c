#include "overlay_setup.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/nic/control/overlay_update.h"
#include "services/require.h"

static void replace_table(struct host *host, struct overlay_update *update)
{
    const struct net_table *old = host->nic->overlay.table;

    overlay_update_install(host->nic, update);
    net_table_free((struct net_table *)old);
}

void overlay_setup_install(struct host *host, const char *intent_text, const char *secret)
{
    struct overlay_update update;
    struct intent intent;
    struct reason reason;
    char path[32];
    json_t *document = intent_load(intent_text, strlen(intent_text), &reason);
    int fd = memfd_create("secret", MFD_CLOEXEC);

    REQUIRE(fd >= 0 && dprintf(fd, "%s", secret) > 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    REQUIRE(!intent_compile(document, &intent, &reason));
    REQUIRE(!overlay_update_prepare(host->nic, net_table_build(&intent, &host->address, 1), path,
                                    &update, &reason));
    replace_table(host, &update);
    intent_free(&intent);
    json_decref(document);
    close(fd);
}

void overlay_setup_remove(struct host *host)
{
    replace_table(host, &(struct overlay_update){.socket.fd = -1});
}
