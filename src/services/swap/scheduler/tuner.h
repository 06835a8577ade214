/*
 * Decides when the scheduler runs, and with how many threads, as RemoteSwap does. Below a threshold
 * of load, requests go straight to the device. Above it, the number of threads follows the backlog.
 * The module does no I/O and reads no clock. The store's lock protects it.
 */
#pragma once

#include "services/swap/config/tuning.h"

/* A recent maximum. It decays when it has not been exceeded for `maintain_s`. */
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

/* The load since the last check. */
struct swap_load {
    double latency_us, megabytes_per_s;
    double backlog; /* The mean number of entries that a new request found waiting. */
};

void tuner_set(struct tuner *tuner, const struct tuning *tuning);
void tuner_check(struct tuner *tuner, const struct swap_load *load, uint64_t now_ns);
