#include "config/device_settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "params/network.h"
#include "sysfs/devices.h"

int device_parse_isolation(const char *text, enum isolation *isolation, struct reason *reason)
{
    for (enum isolation mode = 0; mode < ISOLATION_COUNT; mode++) {
        if (strcasecmp(text, isolation_name(mode)) == 0) {
            *isolation = mode;
            return 0;
        }
    }
    return reason_set(reason, -EINVAL, "give auto, engine, preempt, window or off");
}

static int set_trait(uint32_t *trait, const char *key, const char *text, uint32_t low,
                     uint32_t high, struct reason *reason)
{
    uint64_t value;

    if (units_parse_number(text, low, high, &value))
        return reason_set(reason, -EINVAL, "give %s a whole number from %u to %u", key, low, high);
    *trait = value;
    return 0;
}

static int set_mtu(struct device_traits *traits, const char *text, struct reason *reason)
{
    if (set_trait(&traits->mtu_bytes, "mtu", text, 256, LIMIT_DATAGRAM_BYTES, reason) ||
        traits->mtu_bytes != round_up_power_of_two(traits->mtu_bytes))
        return reason_set(reason, -EINVAL, "give mtu 256, 512, 1024, 2048 or 4096");
    return 0;
}

int device_settings_set(struct device_settings *device, const char *key, const char *value,
                        struct reason *reason)
{
    static const struct {
        const char *key;
        size_t offset;
        uint32_t low, high;
    } traits[] = {
#define X(field, key, low, high, default_value) \
    {key, offsetof(struct device_traits, field), low, high},
        DEVICE_TRAITS(X)
#undef X
    };

    if (strcasecmp(device->name, DEVICE_NO_NAME) == 0)
        return reason_set(reason, -EINVAL, "'" DEVICE_NO_NAME "' is no device, and takes no key");
    if (strcasecmp(key, "isolation") == 0)
        return device_parse_isolation(value, &device->isolation, reason);
    if (strcasecmp(key, "address") == 0)
        return udp_address_parse(value, &device->address, reason);
    if (strcasecmp(key, "mtu") == 0)
        return set_mtu(&device->traits, value, reason);
    for (size_t i = 0; i < ARRAY_SIZE(traits); i++) {
        if (strcasecmp(key, traits[i].key) == 0)
            return set_trait((uint32_t *)((char *)&device->traits + traits[i].offset),
                             traits[i].key, value, traits[i].low, traits[i].high, reason);
    }

    int error = port_timing_set(&device->timing_settings, key, value, reason);
    if (error != -ENOENT)
        return error;
#define X(field, key, ...) ", " key
    return reason_set(reason, -EINVAL,
                      "the keys are isolation, address, " PORT_TIMING_KEYS DEVICE_TRAITS(X));
#undef X
}

int device_settings_init(struct device_settings *device, const char *name, struct reason *reason)
{
    if (!device_name_is_valid(name))
        return reason_set(reason, -EINVAL,
                          "give a name such as fv0: up to %d letters, digits, '_', '-' and '.'",
                          LIMIT_NAME_SIZE - 1);
#define X(field, key, low, high, default_value) .field = (default_value),
    *device = (struct device_settings){.isolation = ISOLATION_COUNT, .traits = {DEVICE_TRAITS(X)}};
#undef X
    memcpy(device->name, name, strlen(name));
    return 0;
}
