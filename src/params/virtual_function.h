/* Parses the name of an SR-IOV virtual function or a subfunction. Pure functions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "abi/limits.h"
#include "base/log.h"

/*
 * Written as PARENT/INDEX. That is either a devlink port, such as pci/0000:03:00.0/1, or the
 * physical function's interface and the VF's number, such as ens1f0/3.
 */
struct virtual_function {
    char parent[LIMIT_NAME_SIZE];
    uint32_t index;
};

/* Parses the first `length` bytes of `text`, which may have blanks around the name. */
int virtual_function_parse(const char *text, size_t length, struct virtual_function *function,
                           struct reason *reason);

static inline bool virtual_function_is_devlink_port(const struct virtual_function *function)
{
    return strchr(function->parent, '/');
}
