/*
 * Moves frames between the tap device and the rings that the relay shares with the engine. Large
 * TCP packets go to the engine whole, and consecutive segments from the engine are joined, so a
 * stream costs one system call for up to 64 KiB.
 */
#pragma once

#include "abi/ip_interface.h"
#include "abi/pages.h"

struct pump {
    int tap_fd, wake_fd, event_fd;
    struct ip_page *page;
    const struct engine_page *engine;
};

enum pump_outcome {
    PUMP_TIMED_OUT,
    PUMP_DISCONNECTED, /* The daemon has gone. */
    PUMP_DETACHED,     /* The daemon has asked the relay to exit, or the tap device is gone. */
};

enum pump_outcome pump_run(const struct pump *pump, uint64_t until_ns);
