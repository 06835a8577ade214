/*
 * The attackers and victims of the isolation matrix. Most are those of the Husky suite (Kong and
 * others, NSDI 2023), under its names. Each is a line of options for the load generator.
 */
#pragma once

#include <stdbool.h>

#include "bench/load/plan.h"

#define CATALOGUE_MAX_CASES 128

enum matrix_side {
    SIDE_VICTIM,
    SIDE_ATTACKER,
    SIDE_COUNT,
};

/* Where a case runs, when there are two hosts. */
enum case_place {
    PLACE_FORWARD, /* The client is on the sender, and the server on the receiver. */
    PLACE_BACKWARD,
    PLACE_SENDER, /* Both ends are on the sender. */
    PLACE_RECEIVER,
    /* On the second device of the test's own daemon, and otherwise like PLACE_SENDER. */
    PLACE_OTHER_DEVICE,
};

struct test_case {
    const char *name;
    const char *arguments; /* Options of `fairverbs bench load`. */
    enum case_place place;
};

struct case_list {
    const struct test_case *cases[CATALOGUE_MAX_CASES];
    size_t count;
};

/*
 * Adds the cases that a list names: by a script's name, with or without ".sh"; by a pattern; by a
 * family such as "PU-all"; or by "all", "husky" or "representative". Returns 0 or -EINVAL.
 */
int catalogue_select(enum matrix_side side, const char *list, struct case_list *selection,
                     struct reason *reason);

/* The case's arguments must be valid, as the catalogue's are. */
struct plan test_case_plan(const struct test_case *test_case);

/*
 * A late victim arrives when the attacker has had the port to itself. Each sample starts the victim
 * anew, and times only the victim's first request.
 */
static inline bool plan_is_late(const struct plan *plan)
{
    return plan->rate;
}

/* A latency victim is judged by its median latency, and any other victim by its rate. */
static inline bool plan_is_latency(const struct plan *plan)
{
    return plan->think_ns || plan_is_late(plan);
}
