#include "simulation.h"

#include <stdlib.h>

#include "../unit.h"
#include "process.h"

#define SEED 1

void simulation_start(struct simulation *simulation, struct governor_settings settings,
                      enum arbiter arbiter, struct link link)
{
    *simulation = (struct simulation){.random = {SEED}, .now_ns = 100 * SECOND};
    nic_init(&simulation->nic, arbiter, link.rate_bps, link.base_rtt_ns);
    governor_init(&simulation->governor, &settings);
}

void simulation_end(struct simulation *simulation)
{
    for (size_t i = 0; i < simulation->program_count; i++) {
        process_destroy(simulation->programs[i]->process);
        free(simulation->programs[i]);
    }
    simulation->program_count = 0;
}

struct program *simulation_add(struct simulation *simulation, struct load load)
{
    struct program *program = calloc(1, sizeof(*program));

    assert_non_null(program);
    assert_true(simulation->program_count < ARRAY_SIZE(simulation->programs));
    simulation->programs[simulation->program_count++] = program;
    program->load = load;
    governor_add_tenant(&simulation->governor, &program->tenant);
    governor_add_gate(&program->tenant, &program->governed);
    program->process = process_create(simulation, program);
    program->governed.latencies = &process_page(program->process)->latencies;
    simulation->epoch_ns = simulation->now_ns;
    return program;
}

static void run_epoch(struct simulation *simulation)
{
    struct program **programs = simulation->programs;

    for (size_t i = 0; i < simulation->program_count; i++)
        programs[i]->governed.report = process_page(programs[i]->process)->report;
    simulation->epoch_ns = governor_run(&simulation->governor, simulation->now_ns);
    assert_true(simulation->epoch_ns > simulation->now_ns);
    for (size_t i = 0; i < simulation->program_count; i++) {
        process_page(programs[i]->process)->policy = programs[i]->governed.policy;
        process_page(programs[i]->process)->untimed_cost = programs[i]->governed.untimed_cost;
        if (!programs[i]->load.lateness.max_gap_ns)
            programs[i]->due_ns = simulation->now_ns;
    }
}

static uint64_t next_chance_ns(struct simulation *simulation, const struct lateness *late)
{
    uint64_t chance_ns = simulation->now_ns + late->min_gap_ns +
                         random_below(&simulation->random, late->max_gap_ns - late->min_gap_ns);
    uint64_t phase_ns = late->tick_ns ? chance_ns % late->tick_ns : 0;

    return phase_ns < late->absence_ns ? chance_ns - phase_ns + late->absence_ns : chance_ns;
}

/* Does all that is due now, and returns when more will be. */
static uint64_t step(struct simulation *simulation)
{
    if (simulation->epoch_ns <= simulation->now_ns)
        run_epoch(simulation);
    for (size_t i = 0; i < simulation->program_count; i++) {
        struct program *program = simulation->programs[i];

        if (program->due_ns > simulation->now_ns)
            continue;
        process_run(program->process);
        if (program->load.lateness.max_gap_ns)
            program->due_ns = next_chance_ns(simulation, &program->load.lateness);
    }

    uint64_t next_ns = min_u64(nic_run(&simulation->nic, simulation->now_ns), simulation->epoch_ns);
    for (size_t i = 0; i < simulation->program_count; i++) {
        struct program *program = simulation->programs[i];

        if (!program->load.lateness.max_gap_ns)
            program->due_ns = process_due_ns(program->process);
        next_ns = min_u64(next_ns, program->due_ns);
    }
    return max_u64(next_ns, simulation->now_ns + 1);
}

void simulation_run(struct simulation *simulation, uint64_t duration_ns)
{
    uint64_t end_ns = simulation->now_ns + duration_ns;

    for (size_t i = 0; i < simulation->program_count; i++) {
        struct program *program = simulation->programs[i];

        program->completions = 0;
        program->first_busy_ns = process_busy_ns(program->process);
    }
    while (simulation->now_ns < end_ns)
        simulation->now_ns = min_u64(step(simulation), end_ns);
    simulation->measured_ns = duration_ns;
}

double simulation_share(const struct simulation *simulation, const struct program *program)
{
    return (double)(process_busy_ns(program->process) - program->first_busy_ns) /
           simulation->measured_ns;
}

double simulation_use(const struct simulation *simulation)
{
    double use = 0;

    for (size_t i = 0; i < simulation->program_count; i++)
        use += simulation_share(simulation, simulation->programs[i]);
    return use;
}

static int compare_latencies(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    return (first > second) - (first < second);
}

uint64_t simulation_latency_ns(struct program *program, unsigned percentile)
{
    size_t count = min_u64(program->completions, MAX_LATENCIES);

    assert_int_not_equal(count, 0);
    qsort(program->latencies_ns, count, sizeof(*program->latencies_ns), compare_latencies);
    return program->latencies_ns[count * percentile / 100];
}
