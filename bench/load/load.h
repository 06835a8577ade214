/*
 * The load generator: an ordinary verbs program. A load is a set of worker processes, which are its
 * requesters, its responders or both. Errors are negative errnos with a cause.
 */
#pragma once

#include "bench/load/footprint.h"
#include "bench/load/worker.h"

#define LOAD_DEFAULT_PORT 18600

struct load {
    struct plan plan;
    struct site site;
    int peer; /* The connection to the other end's load, or negative. */
    bool is_server;
    bool has_next_plan; /* The client will come back with another plan. */

    uint64_t start_ns;
    uint32_t worker_count, started_count;
    size_t shared_bytes;
    struct load_page *page;
    struct worker_status *statuses;
    struct load_stats *thread_stats;
    struct load_stats remote; /* What the server has counted, once the load has stopped. */
};

/* Each of these three returns once the load runs. Call load_stop() whatever it returns. */
int load_start(struct load *load, const struct plan *plan, const struct site *site,
               struct reason *reason);
int load_start_client(struct load *load, const struct plan *plan, const struct site *site,
                      const char *host, uint16_t port, bool has_next_plan, struct reason *reason);
int load_start_server(struct load *load, int listener, const struct site *site,
                      const struct load_footprint *bound, struct reason *reason);

/* Whether it has done its count, has failed, or has lost its other end. */
bool load_is_over(struct load *load);

void load_read(const struct load *load, struct load_stats *stats);

/* Of its first worker. */
static inline const struct worker_status *load_first_status(const struct load *load)
{
    return load->statuses;
}

/*
 * Ends the workers, and frees all. `error` is how things have gone so far, and if a worker or the
 * other end knows better, `reason` becomes theirs. `last` gets the final count, of both ends.
 */
int load_stop(struct load *load, int error, struct load_stats *last, struct reason *reason);
