/* Parses a command line whose options may follow its operands. */
#pragma once

#include "config/options.h"

/*
 * Parses the options into `target`, and exactly `wanted` operands. A trailing option such as
 * --dry-run is therefore never missed.
 */
enum options_outcome operands_parse(const struct command_spec *command, int argc, char **argv,
                                    void *target, const char **operands, size_t wanted);
