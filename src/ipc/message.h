/*
 * Sends and receives whole messages, with descriptors, on a SOCK_SEQPACKET socket. No call raises
 * SIGPIPE. The module has no state.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#define MESSAGE_MAX_FDS 8

struct descriptors {
    int fds[MESSAGE_MAX_FDS];
    size_t count;
};

/* `passed` may be NULL. Returns 0 or a negative errno; -ECONNRESET if the peer has gone. */
int message_send(int socket, const void *message, size_t size, const struct descriptors *passed);

/*
 * Receives a message of exactly `size` bytes. The caller must close the descriptors, which are
 * close-on-exec; if `passed` is NULL, they are discarded.
 *
 * Returns 0 or a negative errno: -ECONNRESET if the peer has gone, -EPROTO for a message of another
 * size, or -EMFILE if the message is complete but this process had no room for some of the
 * descriptors.
 */
int message_receive(int socket, void *message, size_t size, struct descriptors *passed);

void descriptors_close(struct descriptors *descriptors);

/* Whether a negative errno says that descriptors or memory have run out. */
static inline bool is_shortage(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}
