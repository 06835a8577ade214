/*
 * Draws random requests for one connection, such that a correct device has only one possible
 * outcome. The module has no state.
 *
 * Each endpoint's buffer is a source area, which never changes, followed by a sink area. In each
 * round only one endpoint posts requests, a request is fenced wherever it could race with a READ,
 * and at most one request fails.
 */
#pragma once

#include "unit/random.h"
#include "verbs/fixture/traffic.h"

#define AREA_SIZE (3 * MIB)
#define QUEUE_DEPTH 31 /* Soft-RoCE would silently round any other depth up. */
#define MAX_REQUESTS (QUEUE_DEPTH + 3)

enum scenario {
    SCENARIO_NONE,
    /* One request fails. */
    SCENARIO_BAD_RKEY,
    SCENARIO_OVERRUN,
    SCENARIO_BAD_LKEY,
    SCENARIO_SHORT_RECEIVE,
    /*
     * The first SEND finds no receive, so all requests wait. Then they run, are flushed or are
     * reset.
     */
    SCENARIO_LATE_RECEIVES,
    SCENARIO_FORCED_ERROR,
    SCENARIO_RESET,
    SCENARIO_COUNT,
};

struct request {
    struct ibv_send_wr send;
    struct ibv_sge send_sges[MAX_SGES];
    uint8_t inline_bytes[MAX_INLINE_SIZE];
    uint32_t size;
    bool takes_receive;
    struct ibv_sge receive_sges[MAX_SGES];
    int receive_sge_count;
};

/* A plan points into itself, so it must not be copied. */
struct plan {
    enum scenario scenario;
    struct request requests[MAX_REQUESTS]; /* A stalled plan may have more than the queue takes. */
    size_t count;
    size_t failing; /* The index of the request that fails, or MAX_REQUESTS if none does. */
    /* The memory that the failing request may have written in part. */
    struct span unspecified;
};

static inline bool scenario_stalls(enum scenario scenario)
{
    return scenario >= SCENARIO_LATE_RECEIVES;
}

/* The requests go from pair->a to pair->b. */
void plan_draw(struct plan *plan, const struct pair *pair, struct random *random);

/* Whether all earlier requests must complete before the failing request is posted. */
bool plan_fails_alone(const struct plan *plan);
