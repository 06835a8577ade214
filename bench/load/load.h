/*
 * The load generator: an ordinary verbs program. A load is a set of worker processes, which are its
 * requesters, its responders or both. Errors are negative errnos with a cause.
 */
#pragma once

#include "bench/load/footprint.h"
#include "bench/load/worker.h"

#define LOAD_USUAL_PORT 18600

struct load {
    struct plan plan;
    struct site site;
    int peer; /* The connection to the other end's load, or negative. */
    bool is_server;
    bool has_sequel; /* The client will come back with another plan. */

    uint64_t start_ns;
    uint32_t worker_count, started_count;
    size_t shared_bytes;
    struct load_page *page;
    struct post *posts;
    struct tally *tallies;
    struct tally remote; /* What the server has counted, once the load has stopped. */
};

/* Each of these three returns once the load runs. Call load_stop() whatever it returns. */
int load_start(struct load *load, const struct plan *plan, const struct site *site,
               struct reason *reason);
int load_start_client(struct load *load, const struct plan *plan, const struct site *site,
                      const char *host, uint16_t port, bool has_sequel, struct reason *reason);
int load_start_server(struct load *load, int listener, const struct site *site,
                      const struct demand *bound, struct reason *reason);

/* Whether it has done its count, has failed, or has lost its other end. */
bool load_is_over(struct load *load);

void load_read(const struct load *load, struct tally *tally);

/* Of its first worker. */
static inline const struct post *load_post(const struct load *load)
{
    return load->posts;
}

/*
 * Ends the workers, and frees all. `error` is how things have gone so far, and if a worker or the
 * other end knows better, `reason` becomes theirs. `last` gets the final count, of both ends.
 */
int load_stop(struct load *load, int error, struct tally *last, struct reason *reason);
