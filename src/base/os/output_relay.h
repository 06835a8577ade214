/*
 * Keeps a process on the swap path from waiting for its own log. A write to a file can wait for a
 * page that is being swapped, and a write to a pipe or a socket can wait for a reader that is
 * swapped out. So the process and its children write into a pipe that never blocks, and a thread
 * passes the output on. Output that does not fit into the pipe is lost.
 */
#pragma once

#include <pthread.h>

struct output_relay {
    int fd, original_fd, reading_fd;
    pthread_t thread;
};

/* Replaces `fd` by the pipe. Returns 0 or a negative errno. */
int output_relay_start(struct output_relay *relay, int fd);

/* Restores the descriptor, and passes on what is left. Every child must have ended. */
void output_relay_stop(struct output_relay *relay);
