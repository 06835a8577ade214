/* The isolation modes of a port. docs/reference/isolation.md describes them. */
#pragma once

enum isolation {
    ISOLATION_AUTO, /* The first of the following modes that the device supports. */
    ISOLATION_ENGINE,
    ISOLATION_PREEMPT,
    ISOLATION_WINDOW,
    ISOLATION_OFF,
    ISOLATION_COUNT,
};

static inline const char *isolation_name(enum isolation isolation)
{
    static const char *const names[ISOLATION_COUNT] = {
        [ISOLATION_AUTO] = "auto",       [ISOLATION_ENGINE] = "engine",
        [ISOLATION_PREEMPT] = "preempt", [ISOLATION_WINDOW] = "window",
        [ISOLATION_OFF] = "off",
    };

    return names[isolation];
}
