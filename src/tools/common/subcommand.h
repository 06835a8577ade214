/* Commands of two words, such as `fairverbs bench load`. */
#pragma once

#include "config/options.h"

struct subcommand {
    const char *name; /* NULL ends a table. */
    int (*run)(int argc, char **argv);
};

/* Hands over to the one that is named. `noun` is what messages call it. Returns the exit status. */
int subcommand_run(const struct command_spec *command, const char *noun,
                   const struct subcommand *table, int argc, char **argv);

/* Flushes the standard output, and returns the exit status: a failure if output has been lost. */
int subcommand_finish(int status);

/*
 * A software device is seen only inside a run. Unless this is one already, it becomes `fairverbs
 * run` of the same subcommand, and returns only if it cannot.
 */
void subcommand_enter_run(char *first_word, int argc, char **argv);
