/* A server and its client, which meet on a TCP port of the loopback. Errors are as in child.h. */
#pragma once

#include "tools/common/child.h"

#define PAIR_ADDRESS "127.0.0.1"

enum pair_end {
    PAIR_SERVER,
    PAIR_CLIENT,
    PAIR_ENDS,
};

/* Zeroed memory is a pair that was never started. */
struct pair {
    struct child ends[PAIR_ENDS];
};

/* Returns a port that was free just now, or a negative errno. */
int pair_pick_port(void);

/* Starts the server, and the client once the server listens on `port`. Call pair_stop() anyway. */
int pair_start(struct pair *pair, const char *program, int port,
               const struct command_line commands[PAIR_ENDS]);

/* Fails if either end has ended. */
int pair_check_running(struct pair *pair);

/* Waits for both ends, and fails unless both exit with 0. */
int pair_finish(struct pair *pair);

void pair_stop(struct pair *pair);

/*
 * Reads the first `count` numbers of the line after the client's first line that has `heading` in
 * it. Spaces or commas divide them.
 */
int pair_read_figures(struct pair *pair, const char *heading, double *figures, size_t count);
