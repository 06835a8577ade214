/* Dispatches subcommands, such as `load` in `fairverbs bench load`. */
#pragma once

#include "config/options.h"

struct subcommand {
    const char *name; /* NULL ends a table. */
    int (*run)(int argc, char **argv);
};

/*
 * Runs the subcommand that the first operand names, and returns the exit status. Error messages
 * call a subcommand `noun`.
 */
int subcommand_run(const struct command_spec *command, const char *noun,
                   const struct subcommand *table, int argc, char **argv);

/* Flushes stdout. Returns `status`, or a failure status if output has been lost. */
int subcommand_finish(int status);

/*
 * Executes the same subcommand again under `fairverbs run`, because software devices are visible
 * only there. `first_word` is the command that precedes `argv`. Returns if the process is already
 * inside a run, or if the exec fails.
 */
void subcommand_enter_run(char *first_word, int argc, char **argv);
