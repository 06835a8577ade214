/*
 * The interface between a gate and its port's governor. A gate shapes one process's requests on one
 * port. It writes a `gate_report` and obeys a `gate_policy`. The governor reads the reports of all
 * gates on the port, and writes their policies.
 *
 * Both structs lie in the gate's shared page (abi/gate_page.h), which pins their layout. Each has
 * one writer and no lock.
 */
#pragma once

#include <stdint.h>

/* A link is full duplex, so each direction is shared separately. READs are IN, the rest OUT. */
enum direction {
    DIRECTION_OUT,
    DIRECTION_IN,
    DIRECTION_COUNT,
};

/* The units of a maximum rate: bits or messages per second. */
enum cap {
    CAP_BITS,
    CAP_MESSAGES,
    CAP_COUNT,
};

/* A request's cost is its bytes plus this constant. An atomic costs three times as much. */
#define COST_PER_REQUEST 256
/* The smallest window, which holds four small requests. */
#define MIN_WINDOW (4 * (COST_PER_REQUEST + 64))
/* Chunks are multiples of the largest MTU, so that splitting a message adds no packet. */
#define CHUNK_MULTIPLE 4096
/* About the cost that a device takes from one QP in a turn, when the requests are small. */
#define SMALL_TURN_COST 16384

/*
 * A zeroed policy shapes nothing. Each field is valid on its own, so a copy that mixes two epochs
 * is harmless.
 */
struct gate_policy {
    /* Changes with each epoch of the governor. */
    uint64_t epoch;
    /*
     * The gate posts while its cost in flight is under the window; zero is no limit. Under a
     * window, the gate signals the last request of each burst and about four requests per window,
     * and times their completions.
     */
    uint64_t window[DIRECTION_COUNT];
    /*
     * The port's delay when it has no queue. It paces pieces that are larger than the window: the
     * next piece is posted no sooner than `cost / window` times this delay after such a piece.
     */
    uint64_t base_rtt_ns;
    /*
     * A QP that has had no completion for this long stops counting against the window until its
     * next completion. So a QP that waits on RNR does not block the process's other QPs.
     */
    uint64_t overdue_ns;
    /* WRITEs and READs on RC are split into chunks of this size; zero leaves them whole. */
    uint64_t chunk_bytes;
    /* This process's part of each maximum rate; zero is no limit. */
    uint64_t caps[CAP_COUNT];

    /* The remaining fields are mostly for `preempt`, on a device with WAIT and ENABLE. */

    /*
     * The cost that a QP may send per turn of the device; zero is no limit. A piece is due `cost /
     * turn_cost` turns. It uses min(1, cost / SMALL_TURN_COST) turns itself, and the gate posts a
     * zero-length WAIT for each of the others.
     */
    uint64_t turn_cost;
    /*
     * How many QPs may run at once; zero is all. The other QPs are paused in the device. On any
     * device, the gate holds their small requests.
     */
    uint64_t running_qps;
    /* If `cycle_ns` is set, post only while (now - slice_start_ns) % cycle_ns < slice_ns. */
    uint64_t cycle_ns, slice_start_ns, slice_ns;
};

/*
 * The gate times groups of requests, each of which ends with a signalled request. It reports delays
 * by size class, which is log2 of the group's cost.
 */
#define DELAY_CLASSES 32

struct direction_report {
    uint64_t posted_cost, completed_cost; /* Posted to the device, and seen to complete. */
    uint64_t window_stops;                /* How often the window held back ready work. */
    /*
     * For each size class, the least time from post to completion in epoch `gate_report.epoch`.
     * Zero if no group of that class was timed.
     */
    uint32_t least_delay_ns[DELAY_CLASSES];
};

/*
 * Counters are cumulative and the governor takes their differences. A gate holds no credits and no
 * lock, so nothing has to be reclaimed when its process dies.
 */
struct gate_report {
    uint64_t epoch; /* The last `gate_policy.epoch` that the gate saw. */
    /* Counters of what the program posted. A burst is a post that found nothing outstanding. */
    uint64_t requests, requested_bytes, bursts;
    /* Counters of what the gate posted to the device. */
    uint64_t posted_bytes, read_bytes, split_requests, wait_requests, paused_qps;
    uint64_t error_completions;
    /* Gauges. */
    uint64_t live_qps; /* On this port, from INIT until destroyed. */
    uint64_t busy_qps; /* With work held or in flight; only counted under a window. */
    /* Posted by the program, and not yet to the device. */
    uint64_t held_requests;
    struct direction_report directions[DIRECTION_COUNT];
};
