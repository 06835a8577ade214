/* Programs, their gates, a governor and a model NIC, on virtual time. */
#pragma once

#include "../random.h"
#include "governor/governor.h"
#include "nic.h"

/*
 * Models a process that shares its core. It runs at random intervals between the two gaps, and not
 * for the first `absence_ns` of each `tick_ns`.
 */
struct lateness {
    uint64_t min_gap_ns, max_gap_ns, absence_ns, tick_ns; /* All zero: it is never late. */
};

/* A tenant of one process, which keeps `depth` requests outstanding on each of its QPs. */
struct load {
    uint64_t size_bytes;
    uint32_t qps, depth;
    enum direction direction;
    bool unsplittable;
    uint64_t think_ns; /* Up to this long passes between a completion and the next post. */
    struct lateness lateness;
};

#define MAX_LATENCIES 65536

struct program {
    struct load load;
    bool stopped; /* It keeps its QPs, and posts no more. */
    struct governor_tenant tenant;
    struct governor_gate governed;
    struct process *process;
    uint64_t due_ns;

    /* Since the measurement began. */
    uint64_t completions, first_busy_ns;
    uint32_t latencies_ns[MAX_LATENCIES];
};

struct simulation {
    struct nic nic;
    struct governor governor;
    struct random random;
    struct program *programs[128];
    size_t program_count;
    uint64_t now_ns, epoch_ns, measured_ns;
};

struct link {
    uint64_t rate_bps, base_rtt_ns;
};

void simulation_start(struct simulation *simulation, struct governor_settings settings,
                      enum arbiter arbiter, struct link link);
void simulation_end(struct simulation *simulation);
struct program *simulation_add(struct simulation *simulation, struct load load);
/* Runs for a while. The figures below are those of the last such run. */
void simulation_run(struct simulation *simulation, uint64_t duration_ns);

/* The fraction of the port's time that one program used, and that all programs used. */
double simulation_share(const struct simulation *simulation, const struct program *program);
double simulation_use(const struct simulation *simulation);
uint64_t simulation_latency_ns(struct program *program, unsigned percentile);
