#include "host/nic/control/xrcd_verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/nic/verbs/directory.h"
#include "host/nic/verbs/xrc.h"

/*
 * Returns a descriptor of the same inode, or a negative errno. A duplicate would also keep the
 * client's file locks alive, or the client's end of a socket open.
 */
static int pin_inode(int fd, struct stat *status)
{
    char path[32];

    /* Anybody who can reach a file's name can get an O_PATH descriptor, without any permission. */
    if (fcntl(fd, F_GETFL) & O_PATH)
        return -EBADF;
    if (fstat(fd, status))
        return -errno;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    int pinned = open(path, O_PATH | O_CLOEXEC);
    return pinned < 0 ? -errno : pinned;
}

static struct xrc_domain *find_domain(const struct context *context, const struct stat *file)
{
    list_for_each (domain, &context->nic->xrc_domains, struct xrc_domain, link) {
        if (domain->file_inode == file->st_ino && domain->file_device == file->st_dev &&
            domain->port == context->tenant->port &&
            vport_equals(&domain->vport, &context->vport) &&
            strcmp(domain->vport.account, context->vport.account) == 0)
            return domain;
    }
    return NULL;
}

/* `file` is NULL for a private domain. The errors are the kernel's. Hold `xrc_lock`. */
static int join_domain(struct context *context, struct xrcd *xrcd, const struct stat *file,
                       uint32_t flags)
{
    struct xrc_domain *domain = file ? find_domain(context, file) : NULL;

    if (file && !domain && !(flags & O_CREAT))
        return -EAGAIN;
    if (domain && (flags & O_EXCL))
        return -EINVAL;
    if (!domain) {
        if (!(domain = malloc(sizeof(*domain))))
            return -ENOMEM;
        *domain = (struct xrc_domain){.port = context->tenant->port, .vport = context->vport};
        list_init(&domain->link);
        if (file) {
            domain->file_device = file->st_dev;
            domain->file_inode = file->st_ino;
            list_append(&context->nic->xrc_domains, &domain->link);
        }
    }
    domain->handles++;
    xrcd->domain = domain;
    return 0;
}

static void free_handle(struct xrcd *xrcd)
{
    if (xrcd->fd >= 0)
        close(xrcd->fd);
    free(xrcd);
}

int xrcd_verbs_open(const struct command *command)
{
    struct context *context = command->context;
    bool has_file = command->received->count;
    struct stat file = {0};
    int error = command_reserve_handle(command, &context->xrcds, "XRC domains");

    if (error)
        return error;

    struct xrcd *xrcd = malloc(sizeof(*xrcd));
    if (!xrcd)
        return -ENOMEM;
    *xrcd = (struct xrcd){.fd = has_file ? pin_inode(command->received->fds[0], &file) : -1};
    if (has_file && xrcd->fd < 0) {
        error = xrcd->fd;
    } else {
        pthread_mutex_lock(&context->nic->xrc_lock);
        error = join_domain(context, xrcd, has_file ? &file : NULL, command->request->open_flags);
        pthread_mutex_unlock(&context->nic->xrc_lock);
    }
    if (error)
        free_handle(xrcd);
    else
        table_put(&context->xrcds, command->reply->handle, xrcd);
    return error;
}

int xrcd_verbs_close(const struct command *command)
{
    struct context *context = command->context;
    struct xrcd *xrcd = table_get(&context->xrcds, command->request->handle);

    if (!xrcd)
        return -ENOENT;
    if (xrcd->users)
        return -EBUSY;
    table_remove(&context->xrcds, command->request->handle);
    pthread_mutex_lock(&context->nic->xrc_lock);
    if (--xrcd->domain->handles == 0) {
        list_remove(&xrcd->domain->link);
        free(xrcd->domain);
    }
    pthread_mutex_unlock(&context->nic->xrc_lock);
    free_handle(xrcd);
    return 0;
}
