#include "host/daemon/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The lock file is never removed, or two daemons could each lock a different file of that name. */
#define LOCK_FILE "lock"

static int lock_folder(struct listener *listener)
{
    listener->lock_fd =
        openat(listener->folder.fd, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock_fd < 0 || flock(listener->lock_fd, LOCK_EX | LOCK_NB))
        return -errno;
    return 0;
}

static int make_socket(struct listener *listener)
{
    struct sockaddr_un address = folder_socket_address(&listener->folder);
    struct stat old;

    /* With the lock held, a socket here must be a dead daemon's. Leave any other kind of file. */
    if (fstatat(listener->folder.fd, FOLDER_SOCKET, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISSOCK(old.st_mode))
        unlinkat(listener->folder.fd, FOLDER_SOCKET, 0);

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;

    /* Open the socket to all: the folder's permissions decide who may connect. */
    mode_t previous = umask(0111);
    int error = bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, SOMAXCONN)
                    ? -errno
                    : 0;
    umask(previous);
    if (error)
        close(fd);
    else
        listener->fd = fd;
    return error == -EADDRINUSE ? -EEXIST : error;
}

int listener_open(struct listener *listener, struct reason *reason)
{
    const char *path = listener->folder.path;

    listener->lock_fd = listener->fd = -1;

    int error = folder_open(&listener->folder, FOLDER_CREATE, reason);
    if (error)
        return error;
    error = lock_folder(listener);
    if (!error)
        error = make_socket(listener);
    if (!error)
        return 0;

    listener_close(listener);
    if (error == -EWOULDBLOCK)
        return reason_set(reason, error,
                          "another daemon runs in %.200s; stop it, or set %s to another folder",
                          path, FOLDER_VARIABLE);
    return reason_set(reason, error,
                      "cannot make the socket in %.200s: %s; set %s to a folder that you own", path,
                      strerror(-error), FOLDER_VARIABLE);
}

void listener_close(struct listener *listener)
{
    if (listener->fd >= 0) {
        unlinkat(listener->folder.fd, FOLDER_SOCKET, 0);
        close(listener->fd);
    }
    if (listener->lock_fd >= 0)
        close(listener->lock_fd);
    folder_close(&listener->folder);
}
