/* The options that `top`, `counters` and `doctor` share. */
#pragma once

#include "config/options.h"
#include "tools/inspect/host_snapshot.h"

/* The target of the options must start with this struct. */
struct watch_options {
    struct watch watch;
    bool as_json;
};

int watch_set_device(void *options, const char *text, struct reason *reason);
int watch_set_sysfs(void *options, const char *text, struct reason *reason);
int watch_set_json(void *options, const char *text, struct reason *reason);
int watch_set_interval(void *options, const char *text, struct reason *reason);
int watch_set_count(void *options, const char *text, struct reason *reason);

// clang-format off
#define WATCH_PLACE_OPTIONS \
    {"device", "NAME", "only this device", watch_set_device}, \
    {"sysfs-root", "FOLDER", "find real devices here (default: /sys)", watch_set_sysfs}, \
    {"json", NULL, "print JSON", watch_set_json}
#define WATCH_TIME_OPTIONS \
    {"interval", "TIME", "repeat, with this time for each report (default: 1s)", watch_set_interval}, \
    {"count", "N", "stop after this many reports", watch_set_count}
// clang-format on

/*
 * Fills in the defaults. If `is_once`, and neither an interval nor a count was given, the count
 * becomes 1.
 */
struct watch watch_with_defaults(const struct watch_options *options, bool is_once);
