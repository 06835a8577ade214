#include "tools/inspect/watch_options.h"

#include <sys/stat.h>

#include "base/units.h"
#include "sysfs/devices.h"

#define LONGEST_SYSFS_PATH 1000

static struct watch *watch_of(void *options)
{
    return &((struct watch_options *)options)->watch;
}

int watch_set_device(void *options, const char *text, struct reason *reason)
{
    watch_of(options)->device = text;
    return device_name_parse(text, (char[LIMIT_NAME_SIZE]){0}, reason);
}

int watch_set_sysfs(void *options, const char *text, struct reason *reason)
{
    struct stat status;

    watch_of(options)->sysfs = text;
    if (strlen(text) > LONGEST_SYSFS_PATH || stat(text, &status) || !S_ISDIR(status.st_mode))
        return reason_set(reason, -EINVAL, "give a folder that stands for /sys");
    return 0;
}

int watch_set_json(void *options, const char *text, struct reason *reason)
{
    (void)text, (void)reason;
    ((struct watch_options *)options)->as_json = true;
    return 0;
}

int watch_set_interval(void *options, const char *text, struct reason *reason)
{
    uint64_t seconds;

    if (units_parse_count(text, 1, 3600, &seconds) == 0)
        watch_of(options)->interval_ns = seconds * SECOND;
    else if (units_parse_time(text, 10 * MILLISECOND, 3600 * SECOND,
                              &watch_of(options)->interval_ns))
        return reason_set(reason, -EINVAL, "give a time from 10ms to 3600s");
    return 0;
}

int watch_set_count(void *options, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, UINT32_MAX, &watch_of(options)->count, reason);
}

struct watch watch_with_defaults(const struct watch_options *options, bool is_once)
{
    struct watch watch = options->watch;

    if (is_once && !watch.interval_ns && !watch.count)
        watch.count = 1;
    if (!watch.interval_ns)
        watch.interval_ns = SECOND;
    if (!watch.sysfs)
        watch.sysfs = REAL_SYSFS;
    return watch;
}
