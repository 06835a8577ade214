/* Starts a program of this installation that outlives the command which has started it. */
#pragma once

#include "base/log.h"

/*
 * Runs the program `argv[0]` from this program's folder, without the caller's terminal, working
 * directory and descriptors. Waits for the program's first line of output, in which the program
 * reports that it is ready or why it has failed. Returns 0 with that line, which is empty if the
 * program died without a word, or a negative errno with the cause.
 */
int background_start(char *const argv[], struct reason *first_line);
