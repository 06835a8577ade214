#include "base/os/output_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/os/thread.h"

static void *pass_on(void *argument)
{
    const struct output_relay *relay = argument;
    char bytes[PIPE_BUF];

    for (ssize_t size; (size = read(relay->reading_fd, bytes, sizeof(bytes))) > 0;)
        write(relay->original_fd, bytes, size);
    return NULL;
}

int output_relay_start(struct output_relay *relay, int fd)
{
    int ends[2];

    relay->fd = fd;
    relay->original_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (relay->original_fd < 0 || pipe2(ends, O_CLOEXEC))
        return -errno;
    relay->reading_fd = ends[0];

    int error = thread_start_quiet(&relay->thread, "output-relay", pass_on, relay);
    if (!error) {
        fcntl(ends[1], F_SETFL, O_NONBLOCK);
        dup2(ends[1], fd);
    }
    close(ends[1]);
    return error;
}

void output_relay_stop(struct output_relay *relay)
{
    dup2(relay->original_fd, relay->fd);
    pthread_join(relay->thread, NULL);
    close(relay->reading_fd);
    close(relay->original_fd);
}
