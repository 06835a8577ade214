#include "tools/control/binding.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/binding_file.h"
#include "ipc/folder.h"
#include "params/terms.h"

/* Ids stay below 2^53, which every JSON parser reads exactly. */
#define ID_MASK ((UINT64_C(1) << 53) - 1)

/* Only the daemon's user and root may read the bindings, whose ids let a process join a tenant. */
static int open_subfolder(const struct folder *folder, enum folder_use use)
{
    struct stat parent;

    if (fstat(folder->fd, &parent))
        return -errno;
    if (geteuid() != 0 && geteuid() != parent.st_uid)
        return -EACCES;
    if (use == FOLDER_CREATE && mkdirat(folder->fd, BINDINGS_FOLDER, 0700) && errno != EEXIST)
        return -errno;

    int fd = openat(folder->fd, BINDINGS_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0)
        return -errno;
    if (flock(fd, LOCK_EX) || fstat(fd, &status) ||
        (status.st_uid == 0 && parent.st_uid != 0 && fchown(fd, parent.st_uid, parent.st_gid))) {
        int error = -errno;

        close(fd);
        return error;
    }
    return fd;
}

int binding_lock_folder(enum folder_use use, struct reason *reason)
{
    struct folder folder;
    int error = folder_open(&folder, use, reason);
    if (error)
        return error;

    int fd = open_subfolder(&folder, use);
    folder_close(&folder);
    if (fd == -EACCES)
        return reason_set(reason, fd, "only root and the daemon's owner may change bindings");
    return fd >= 0 ? fd
                   : reason_set(reason, fd, "cannot open %.200s/" BINDINGS_FOLDER ": %s",
                                folder.path, strerror(-fd));
}

/* Returns the locked subfolder and gives the file's name, or returns a negative errno. */
static int lock_bindings(const char *tenant, enum folder_use use, char name[BINDING_FILE_NAME_SIZE],
                         struct reason *reason)
{
    if (strchr(tenant, '/'))
        return reason_set(reason, -EINVAL, "a bound tenant's name can have no '/'");
    snprintf(name, BINDING_FILE_NAME_SIZE, "%s" BINDING_SUFFIX, tenant);
    return binding_lock_folder(use, reason);
}

uint64_t binding_new_id(void)
{
    uint64_t id = 0;

    while (!id) {
        arc4random_buf(&id, sizeof(id));
        id &= ID_MASK;
    }
    return id;
}

static void edit(struct binding_file *binding, const struct terms_options *options)
{
    const struct terms_request *request = &options->request;

    /* A tenant cannot move to another account, so the new account gets a new tenant. */
    if (*request->account && strcmp(request->account, binding->account) != 0) {
        memcpy(binding->account, request->account, sizeof(binding->account));
        binding->id = 0;
    }
    if (!binding->id)
        binding->id = binding_new_id();
    memcpy(binding->tenant, request->tenant, sizeof(binding->tenant));
    if (*options->cgroup)
        memcpy(binding->cgroup, options->cgroup, sizeof(binding->cgroup));
    terms_withdraw(&binding->terms, request->terms.withdrawn);
    terms_overlay(&binding->terms, &request->terms);
}

int binding_add(const struct terms_options *options, struct reason *reason)
{
    char name[BINDING_FILE_NAME_SIZE];
    struct binding_file binding = {0};
    struct reason cause;
    int folder = lock_bindings(options->request.tenant, FOLDER_CREATE, name, reason);

    if (folder < 0)
        return folder;

    int error = binding_file_read(folder, name, &binding, &cause);
    if (error == -ENOENT && !*options->cgroup && !*options->request.account) {
        close(folder);
        return reason_set(reason, error, "no tenant '%s' is bound yet; give --cgroup",
                          options->request.tenant);
    }
    if (!error || error == -ENOENT) {
        edit(&binding, options);
        error = binding_file_write(folder, name, &binding, &cause);
    }
    close(folder);
    return error
               ? reason_set(reason, error, "cannot change the binding in %s: %s", name, cause.text)
               : 0;
}

int binding_remove(const struct terms_options *options, struct reason *reason)
{
    char name[BINDING_FILE_NAME_SIZE];
    int folder = lock_bindings(options->request.tenant, FOLDER_FIND, name, reason);
    int error = folder < 0 ? folder : 0;

    if (!error && unlinkat(folder, name, 0))
        error = reason_set(reason, -errno, "cannot remove %s: %s", name, strerror(errno));
    if (folder >= 0)
        close(folder);
    return error == -ENOENT
               ? reason_set(reason, error, "no tenant '%s' is bound", options->request.tenant)
               : error;
}
