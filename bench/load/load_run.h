/*
 * Runs a load from its start to its report, in the single-threaded parent process. A function that
 * fails has logged the cause, and returns a negative errno.
 */
#pragma once

#include "bench/load/snapshot.h"
#include "bench/report/report.h"

struct load_run {
    struct plan plan;
    struct adapter_spec site;
    const char *server;          /* The host to connect to, or NULL for both ends here. */
    const char *listen;          /* For a server: its address, or NULL for all. */
    struct load_footprint bound; /* For a server: the most resources that a client may ask for. */
    uint64_t port;
    bool is_server;
    bool has_next_plan; /* For a client: the server should wait for another plan afterwards. */
    bool is_controlled; /* Answer each line of stdin with a snapshot, and stop at its end. */
    const char *monitor_key;
    uint64_t warm_up_ns; /* The time before the measurement starts. */
};

struct load_outcome {
    struct snapshot measured; /* From the end of the warm-up. */
    struct load_stats last;   /* The totals of the whole run, at both ends. */
    /* The points of the plot of rate over time. */
    struct samples times_ns, rates_bps, requests_per_s;
};

/* A server keeps serving while its client announces another plan, and gives the last outcome. */
int load_run(const struct load_run *run, struct load_outcome *outcome);

void load_report(const struct load_run *run, const struct load_outcome *outcome,
                 struct report *report);
