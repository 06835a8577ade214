/*
 * Runs a stock program's server and client, which meet on a loopback TCP port. A function that
 * fails has logged the cause, and returns a negative errno.
 */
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

/* Returns a TCP port that was free during the call, or a negative errno. */
int pair_pick_port(void);

/*
 * Starts the server, and then the client once the server listens on `port`. Call pair_stop() even
 * after an error.
 */
int pair_start(struct pair *pair, const char *program, int port,
               const struct command_line commands[PAIR_ENDS]);

/* Fails if either end has ended. */
int pair_check_running(struct pair *pair);

/* Waits for both ends, and fails unless both exit with 0. */
int pair_finish(struct pair *pair);

void pair_stop(struct pair *pair);

/*
 * Finds the first line of the client's output that contains `heading`, and reads `count` numbers
 * from the next line. Spaces or commas separate the numbers.
 */
int pair_read_figures(struct pair *pair, const char *heading, double *figures, size_t count);
