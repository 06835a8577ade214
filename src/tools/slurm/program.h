/*
 * Runs the `fairverbs` program that is installed with the plugin. The plugin leaves its work to
 * that program, so that Slurm's processes load none of our dependencies, and keep working while the
 * package is upgraded.
 */
#pragma once

#include <stdio.h>

#include "base/log.h"

#define PROGRAM_MAX_ARGUMENTS 16

/*
 * `arguments` follow the program's name, and end with NULL. Waits for the program. Returns a file
 * that holds its stdout and stderr, which the caller closes; or NULL, with the cause, if the
 * program cannot be run or is killed.
 */
FILE *program_run(const char *const *arguments, char *const *environment, struct reason *reason);
