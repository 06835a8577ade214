/*
 * The environment variables that make NCCL and UCX send only what the gate can see and split.
 * Enrolment sets them for the programs of an account that has the term require-gate.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct gate_variable {
    const char *name, *value;
    bool overwrites; /* False if a value that the user has set must stay. */
};

/* Returns NULL after the last variable. */
const struct gate_variable *gate_variable_at(size_t index);
