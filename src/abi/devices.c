#include "abi/devices.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#define REAL_DEVICES "/sys/class/infiniband"

bool device_name_is_valid(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = strnlen(name, LIMIT_NAME_SIZE);

    return length > 0 && length < LIMIT_NAME_SIZE && strspn(name, allowed) == length &&
           !strchr("-.", *name);
}

bool real_port_exists(const char *device, uint32_t port_number)
{
    char path[2 * LIMIT_NAME_SIZE];

    snprintf(path, sizeof(path), REAL_DEVICES "/%s/ports/%u", device, port_number);
    return access(path, F_OK) == 0;
}

bool real_devices_exist(void)
{
    glob_t found;
    bool exist = glob(REAL_DEVICES "/*", GLOB_NOSORT, NULL, &found) == 0;

    globfree(&found);
    return exist;
}
