/* When the scheduler runs, and with how many threads, after RemoteSwap. No I/O and no clock. */
#pragma once

#include "services/swap/tuning.h"

/* What RemoteSwap decides as it is built. */
struct switches {
    bool is_off;             /* Requests always go straight to the device. */
    bool measures_bandwidth; /* And not the requests' mean latency. */
    bool ramps_at_once;      /* And not by one thread a check. */
};

/* The highest of late. It sinks when it has not been reached for a while. */
struct peak {
    double value;
    uint64_t since_ns;
};

struct tuner {
    struct switches switches;
    struct tuning tuning;
    uint32_t threads; /* Zero: requests go straight to the device. */
    double threshold, boundaries[SWAP_THREADS];
    struct peak load_peak, backlog_peak;
};

/* Of the time since the last check. */
struct swap_load {
    double latency_us, megabytes_per_s;
    double backlog; /* The mean that a new request found in the queues. */
};

void tuner_set(struct tuner *tuner, const struct tuning *tuning);
void tuner_check(struct tuner *tuner, const struct swap_load *load, uint64_t now_ns);
