/* Devices by name: what one may be called, and which real ones the kernel has. */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"

/* Reads at most LIMIT_NAME_SIZE bytes. A valid name is safe in a path, and on a terminal. */
bool device_name_is_valid(const char *name);

/* `device` must be a valid name. */
bool real_port_exists(const char *device, uint32_t port_number);

bool real_devices_exist(void);
