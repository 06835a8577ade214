/* A load from its start to its report. Errors have been told on stderr. */
#pragma once

#include "bench/load/snapshot.h"
#include "tools/common/report.h"

struct load_run {
    struct plan plan;
    struct site site;
    const char *server;          /* The host to connect to, or NULL for both ends here. */
    const char *listen;          /* For a server: its address, or NULL for all. */
    struct load_footprint bound; /* For a server: the most that a client may ask for. */
    uint64_t port;
    bool is_server;
    bool has_next_plan;
    bool is_controlled; /* It answers its input with snapshots, and stops when that ends. */
    const char *monitor_key;
    uint64_t warm_up_ns; /* Before the time that counts. */
};

struct load_outcome {
    struct snapshot measured; /* Over the time that counts. */
    struct load_stats last;   /* Of the whole run, and both ends. */
    struct samples times_ns, rates_bps, requests_per_s;
};

/* A server serves plans until one has no sequel, and gives the outcome of that. */
int load_run(const struct load_run *run, struct load_outcome *outcome);

void load_report(const struct load_run *run, const struct load_outcome *outcome,
                 struct report *report);
