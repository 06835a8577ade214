/* Writes the output of any command's --json option. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdint.h>

/*
 * Prints the document on stdout, and releases the caller's reference. The document may be the NULL
 * that a failed json_pack() returns. Returns 0, or -ENOMEM after logging the error.
 */
int json_output_print(json_t *document);

/* JSON has neither NaN nor infinity, so these values become null. */
static inline json_t *json_output_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

/* A setting of zero is unset, and becomes null. */
static inline json_t *json_output_setting(uint64_t value)
{
    return value ? json_integer((json_int_t)value) : json_null();
}
