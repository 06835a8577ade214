/* Whole messages, with descriptors, on a SOCK_SEQPACKET socket. Neither call raises SIGPIPE. */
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
 * Receives a message of exactly `size` bytes, or returns a negative errno: -ECONNRESET if the peer
 * has gone, -EPROTO for another size. Descriptors are close-on-exec and the caller's to close; with
 * `passed` NULL they are dropped. -EMFILE means that the message has come whole, but that this
 * process had no room for some of its descriptors.
 */
int message_receive(int socket, void *message, size_t size, struct descriptors *passed);

void descriptors_close(struct descriptors *descriptors);

/* Whether a negative errno says that descriptors or memory have run out. */
static inline bool is_shortage(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}
