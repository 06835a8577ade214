/*
 * The load generator, an ordinary verbs program. A load is a set of worker processes: its
 * requesters, its responders, or both. These functions run in the single-threaded parent, and
 * return 0 or a negative errno with the cause in `reason`.
 */
#pragma once

#include "bench/load/footprint.h"
#include "bench/load/worker.h"

#define LOAD_DEFAULT_PORT 18600

struct load {
    struct plan plan;
    struct adapter_spec site;
    int peer; /* The control connection to the other host, or negative. */
    bool is_server;
    bool has_next_plan; /* The client will connect again with another plan. */

    /*
     * The rest is set as the load starts. `page`, `statuses` and `thread_stats` are in one mapping
     * of `shared_bytes`, which the workers share.
     */
    uint64_t start_ns;
    uint32_t worker_count, started_count;
    size_t shared_bytes;
    struct load_page *page;
    struct worker_status *statuses;
    struct load_stats *thread_stats;
    struct load_stats remote; /* At a client: the server's stats, once the load has stopped. */
};

/*
 * Each starts a load and returns once it runs: with both ends on this host, with the requesters
 * only, or with the responders of the next client's plan. Call load_stop() even after an error.
 */
int load_start(struct load *load, const struct plan *plan, const struct adapter_spec *site,
               struct reason *reason);
int load_start_client(struct load *load, const struct plan *plan, const struct adapter_spec *site,
                      const char *host, uint16_t port, bool has_next_plan, struct reason *reason);
int load_start_server(struct load *load, int listener, const struct adapter_spec *site,
                      const struct load_footprint *bound, struct reason *reason);

/* Whether the load has completed its --count, has failed, or has lost its other end. */
bool load_is_over(struct load *load);

/* Sums this host's threads. They keep running, so the sum is not of a single instant. */
void load_read(const struct load *load, struct load_stats *stats);

/* The first worker's status, which names the device. */
static inline const struct worker_status *load_first_status(const struct load *load)
{
    return load->statuses;
}

/*
 * Stops the workers and frees everything. `error` is the caller's result so far. Returns the
 * likeliest cause among that error, the workers' and the other end's, and sets `reason` to match.
 * `last` gets the final stats of both ends.
 */
int load_stop(struct load *load, int error, struct load_stats *last, struct reason *reason);
