/*
 * Valid device names, the speeds that a software device reports, and tests for the kernel's RDMA
 * devices. The module has no state.
 */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"
#include "base/log.h"

/*
 * The index of the first software device, which is also the N in its uverbsN. The value is far from
 * the kernel's indices, which start at 0.
 */
#define DEVICE_FIRST_INDEX 0x6600

/* The name of the default software device. */
#define DEVICE_DEFAULT_NAME "fv0"
/* The message for a command that needs a software device and finds none. */
#define DEVICE_NONE_TEXT \
    "the daemon has no software device; start it with --device " DEVICE_DEFAULT_NAME

struct device_speed {
    uint32_t gbps;
    uint8_t width_code, speed_code; /* As in struct ibv_port_attr. */
    const char *name;
};

/*
 * Verbs can report only certain speeds. Returns the slowest speed that is at least the link's rate,
 * or the fastest speed if there is none or the rate is zero.
 */
const struct device_speed *device_speed_of(uint64_t link_rate_bps);

/* Reads at most LIMIT_NAME_SIZE bytes. A valid name is safe in a path and on a terminal. */
bool device_name_is_valid(const char *name);

/* Parses a user's text. Returns 0, or -EINVAL with the form that was expected. */
int device_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason);

/* `device` must be a valid name. */
bool real_port_exists(const char *device, uint32_t port_number);

bool real_devices_exist(void);

/*
 * Whether /dev/infiniband has entries. A container may see the host's devices in sysfs, but lack
 * the files through which they are opened.
 */
bool real_device_files_exist(void);

static inline bool real_devices_can_be_opened(void)
{
    return real_devices_exist() && real_device_files_exist();
}
