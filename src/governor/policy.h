/*
 * What a gate and its port's governor tell each other. A gate shapes one process's requests on one
 * port, and only does as its policy says. The governor sees every gate's report, and decides.
 */
#pragma once

#include <stdint.h>

/* A READ's payload comes in and all else goes out. A link has room for each apart. */
enum direction {
    DIRECTION_OUT,
    DIRECTION_IN,
    DIRECTION_COUNT,
};

/* A maximum rate is in bits or in messages, a second. */
enum cap {
    CAP_BITS,
    CAP_MESSAGES,
    CAP_COUNT,
};

/* Work is counted as cost: its bytes, plus this for each request. An atomic counts three times. */
#define COST_PER_REQUEST 256
/* No window is smaller: four small requests. */
#define SMALLEST_WINDOW (4 * (COST_PER_REQUEST + 64))
/* Chunks are multiples of the largest MTU, so that cutting adds no packet. */
#define CHUNK_MULTIPLE 4096
/* About what a device takes from one QP in a turn, when the requests are small. */
#define SMALL_TURN_COST 16384

/* Zeroed memory shapes nothing. Each field makes sense alone, so a torn copy is harmless. */
struct gate_policy {
    /* Changes with each epoch of the governor. */
    uint64_t epoch;
    /*
     * The gate posts while its cost in flight is under this; zero is no limit. With a window, it
     * signals the last request of each burst, and about four in each window, and times them.
     */
    uint64_t window[DIRECTION_COUNT];
    /*
     * The port's delay with no queue. After a piece that is larger than the window, the next waits
     * until `cost / window` of these have passed since it was posted.
     */
    uint64_t base_rtt_ns;
    /* A QP with no completion for so long stops counting against the window, until it has one. */
    uint64_t overdue_ns;
    /* WRITEs and READs on RC are cut to this size; zero leaves them whole. */
    uint64_t chunk_bytes;
    /* This process's part of each maximum rate; zero is no limit. */
    uint64_t caps[CAP_COUNT];

    /* The rest is for a device with WAIT and ENABLE. */

    /*
     * The cost that one turn of the device may carry; zero is no limit. A piece takes
     * min(1, cost / SMALL_TURN_COST) turns itself, and zero-length WAITs after it give up the rest
     * of its `cost / turn_cost`.
     */
    uint64_t turn_cost;
    /* How many QPs may run at once, the rest being paused in the device; zero is all. */
    uint64_t running_qps;
    /* If `cycle_ns` is set, post only while (now - slice_start_ns) % cycle_ns < slice_ns. */
    uint64_t cycle_ns, slice_start_ns, slice_ns;
};

/* A timed group is the requests from one signalled one to the next. Its class is log2 of its cost.
 */
#define DELAY_CLASSES 32

struct direction_report {
    uint64_t posted_cost, completed_cost; /* Given to the device, and known to be done. */
    uint64_t window_stops;                /* Times that the window held back work that was ready. */
    /* In `gate_report.epoch`, the least time from post to completion; zero if none was timed. */
    uint32_t least_delay_ns[DELAY_CLASSES];
};

/* Counters only grow, and nothing is lent or locked, so a gate that dies leaks nothing. */
struct gate_report {
    uint64_t epoch; /* The policy's that the gate last saw. */
    /* As the program posted them. A burst is a post that found nothing outstanding. */
    uint64_t requests, requested_bytes, bursts;
    /* As the device was given them. */
    uint64_t posted_bytes, read_bytes, split_requests, wait_requests, paused_qps;
    uint64_t error_completions;
    /* Levels. */
    uint64_t live_qps; /* On this port, from INIT until destroyed. */
    uint64_t busy_qps; /* With work held or in flight; only counted under a window. */
    uint64_t held_requests;
    struct direction_report directions[DIRECTION_COUNT];
};
