/* Devices by name: what one may be called, and which real ones the kernel has. */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"
#include "base/log.h"

/* A software device's index, and the N of its uverbsN: far from the kernel's, which start at 0. */
#define DEVICE_FIRST_INDEX 0x6600

/* The software device of a daemon that names none. */
#define DEVICE_USUAL_NAME "fv0"
/* The cause and the remedy, for whatever needs a software device and finds none. */
#define DEVICE_NONE_TEXT \
    "the daemon has no software device; start it with --device " DEVICE_USUAL_NAME

struct device_speed {
    uint32_t gbps;
    uint8_t width_code, speed_code; /* As in struct ibv_port_attr. */
    const char *name;
};

/* Verbs can name only certain speeds. This is the slowest that is at least the link's. */
const struct device_speed *device_speed_of(uint64_t link_rate_bps);

/* Reads at most LIMIT_NAME_SIZE bytes. A valid name is safe in a path, and on a terminal. */
bool device_name_is_valid(const char *name);

/* Takes a user's text. Returns 0, or -EINVAL with the form that was expected. */
int device_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason);

/* `device` must be a valid name. */
bool real_port_exists(const char *device, uint32_t port_number);

bool real_devices_exist(void);

/* A container may see the host's devices in sysfs, and have no file to open them by. */
bool real_device_files_exist(void);
