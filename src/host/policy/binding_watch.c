#include "host/policy/binding_watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/policy/bindings.h"
#include "ipc/message.h"

/* The subfolder's creator makes it, and then gives it to the daemon's user. */
#define FOLDER_EVENTS (IN_CREATE | IN_ATTRIB | IN_MOVE)
#define FILE_EVENTS (IN_CLOSE_WRITE | IN_MOVE | IN_DELETE)

static int add_watch(const struct binding_watch *watch, int folder, uint32_t events)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", folder);
    return inotify_add_watch(watch->fd, path, events) < 0 ? -errno : 0;
}

/* Returns a descriptor or a negative errno. Only operators may be able to write there. */
static int open_subfolder(const struct binding_watch *watch)
{
    int fd =
        openat(watch->folder->fd, BINDINGS_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid()) &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return fd;
    close(fd);
    log_line("ignoring %.200s/" BINDINGS_FOLDER
             ", since users other than operators can write there",
             watch->folder->path);
    return -EPERM;
}

/* A file that cannot be read leaves its binding as it was. */
static void update_file(struct binding_watch *watch, const char *name)
{
    struct binding_file file;
    struct reason reason;
    int folder = open_subfolder(watch);
    int error = folder < 0 ? reason_set(&reason, folder, "%s", strerror(-folder))
                           : binding_file_read(folder, name, &file, &reason);

    if (folder >= 0)
        close(folder);
    if (!error || error == -ENOENT)
        error = bindings_update(watch->policy, name, error ? NULL : &file, &reason);
    if (error)
        log_line("cannot use %.200s/" BINDINGS_FOLDER "/%s: %s", watch->folder->path, name,
                 reason.text);
    watch->needs_scan |= is_shortage(error);
}

static void scan(struct binding_watch *watch)
{
    int folder = open_subfolder(watch);
    int error = folder < 0 ? folder : add_watch(watch, folder, FILE_EVENTS);
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);

    watch->needs_scan = is_shortage(error) || (folder >= 0 && !entries);
    if (folder >= 0 && error)
        log_line("cannot follow the bindings: %s; raise fs.inotify.max_user_watches",
                 strerror(-error));
    /* Only this thread changes the list, so reading the list needs no lock. */
    list_for_each (binding, &watch->policy->registry->bindings, struct tenant_binding, link)
        update_file(watch, binding->file_name);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (binding_file_is_named(entry->d_name))
            update_file(watch, entry->d_name);
    }
    if (entries)
        closedir(entries);
    else if (folder >= 0)
        close(folder);
}

void binding_watch_start(struct binding_watch *watch, struct policy *policy,
                         const struct folder *folder)
{
    *watch = (struct binding_watch){policy, folder, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), false};

    int error = watch->fd < 0 ? -errno : add_watch(watch, folder->fd, FOLDER_EVENTS);
    if (error)
        log_line("warning: bindings will have no effect, since inotify fails: %s; raise the "
                 "fs.inotify limits",
                 strerror(-error));
    else
        scan(watch);
}

void binding_watch_stop(struct binding_watch *watch)
{
    if (watch->fd >= 0)
        close(watch->fd);
    bindings_free(watch->policy->registry);
}

static void handle_event(struct binding_watch *watch, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW || (event->len && strcmp(event->name, BINDINGS_FOLDER) == 0))
        watch->needs_scan = true;
    else if (event->len && binding_file_is_named(event->name))
        update_file(watch, event->name);
}

void binding_watch_update(struct binding_watch *watch)
{
    alignas(struct inotify_event) char events[4 * KIB];

    for (ssize_t size; (size = read(watch->fd, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;

            handle_event(watch, event);
            at += sizeof(*event) + event->len;
        }
    }
    if (watch->needs_scan)
        scan(watch);
}
