/*
 * A plan describes a load. One table gives its options, their limits and their defaults, for the
 * command line, for --help and for the server's check of a client's plan. The module has no state.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/log.h"

#define PLAN_MAX_KINDS 16
#define PLAN_MAX_SGES 32
#define PLAN_MAX_PROCESSES 256
#define PLAN_MAX_THREADS 16384
#define PLAN_MAX_QPS 65535
#define PLAN_MAX_LIST 1024
#define PLAN_MAX_ARGUMENTS_LENGTH 400
#define PLAN_DEFAULT_DURATION_NS (5 * SECOND)

/*
 * The columns: the member of struct plan, the option, the form of its value, the value's name in
 * --help, the lowest and highest values, the default, and the help.
 */
// clang-format off
#define PLAN_SETTINGS(X) \
    X(transport, "transport", CHOICE, "rc|uc|ud", 0, 2, 0, "the type of QP (default: rc)") \
    X(processes, "processes", COUNT, "N", 1, PLAN_MAX_PROCESSES, 1, "processes at each end, all alike (default: 1)") \
    X(threads, "threads", COUNT, "N", 1, 4096, 1, "threads in each, up to one for each QP (default: 1)") \
    X(qps, "qps", COUNT, "N", 1, PLAN_MAX_QPS, 1, "QPs in each (default: 1)") \
    X(idle_qps, "idle-qps", COUNT, "N", 0, PLAN_MAX_QPS, 0, "more QPs in each, connected and never used") \
    X(depth, "depth", COUNT, "N", 1, 32768, 128, "requests outstanding on a QP (default: 128)") \
    X(list, "post-list", COUNT, "N", 1, PLAN_MAX_LIST, 1, "requests in one post (default: 1)") \
    X(signal_bytes, "signal-bytes", SIZE, "SIZE", 1, GIB, 128 * KIB, "signal a request in about so many bytes (default: 128K)") \
    X(receive_depth, "receive-depth", COUNT, "N", 0, 32768, 0, "receives posted on a QP (default: twice the depth)") \
    X(receive_list, "receive-list", COUNT, "N", 0, PLAN_MAX_LIST, 0, "receives in one post (default: up to 32)") \
    X(receive_sges, "receive-sges", COUNT, "N", 1, PLAN_MAX_SGES, 1, "entries in a receive (default: 1)") \
    X(withholds_receives, "withhold-receives", FLAG, NULL, 0, 1, 0, "post no receive") \
    X(mrs, "mrs", COUNT, "N", 1, 1048576, 1, "regions that requests rotate over, at both ends (default: 1)") \
    X(mr_bytes, "mr-size", SIZE, "SIZE", 0, 1024 * GIB, 0, "each one's size (default: one request's)") \
    X(is_inline, "inline", FLAG, NULL, 0, 1, 0, "send payloads inline") \
    X(rate, "message-rate", COUNT, "N", 0, 1000000000, 0, "requests a second in all (default: a closed loop)") \
    X(count, "count", COUNT, "N", 0, UINT64_C(1) << 48, 0, "stop after this many requests on each QP") \
    X(duration_ns, "duration", TIME, "TIME", MILLISECOND, 86400 * SECOND, 0, "stop after this long (default: 5s, or with --count 24 hours)") \
    X(think_ns, "think", TIME, "TIME", 0, SECOND, 0, "sleep so long before each post, then spin for its end") \
    X(verifies, "verify", FLAG, NULL, 0, 1, 0, "check every payload") \
    X(uses_events, "events", FLAG, NULL, 0, 1, 0, "sleep for completions, and do not spin") \
    X(pins, "pin", FLAG, NULL, 0, 1, 0, "give each process a core, if there are enough") \
    X(spares_core, "spare-core", FLAG, NULL, 0, 1, 0, "keep off the last core, where a software device runs") \
    X(is_background, "background", FLAG, NULL, 0, 1, 0, "take only the CPU time that nothing else wants") \
    X(shares_memory, "shared-memory", FLAG, NULL, 0, 1, 0, "register shared pages, which fv0 stages for a non-operator") \
    X(stopped, "stop", CHOICE, "none|requester|responder", 0, 2, 0, "stop that end's processes, as SIGSTOP does, once at work") \
    X(failure, "fail", CHOICE, "none|local|remote", 0, 2, 0, "use a wrong key of that side, and reconnect for ever") \
    X(storm, "storm", CHOICE, "none|context|pd|cq|qp|mr|doorbell|status", 0, 7, 0, "no traffic: make and destroy such objects") \
    X(objects, "objects", COUNT, "N", 1, 1048576, 1, "how many a storm's thread keeps (default: 1)") \
    X(has_pd_per_mr, "pd-per-mr", FLAG, NULL, 0, 1, 0, "in a storm, give each region a PD") \
    X(mtu_bytes, "mtu", SIZE, "SIZE", 0, 4096, 0, "the path's MTU (default: the ports')") \
    X(tos, "tos", COUNT, "N", 0, 255, 0, "the traffic class: a DSCP times 4") \
    X(sl, "sl", COUNT, "N", 0, 15, 0, "the service level") \
    X(reads, "reads", COUNT, "N", 1, 255, 16, "READs and atomics outstanding, at most (default: 16)") \
    X(rnr_timer, "rnr-timer", COUNT, "CODE", 0, 31, 12, "as min_rnr_timer (default: 12)") \
    X(rnr_retry, "rnr-retry", COUNT, "N", 0, 7, 7, "as rnr_retry (default: 7, for ever)") \
    X(retry, "retry", COUNT, "N", 0, 7, 7, "as retry_cnt (default: 7)") \
    X(timeout, "timeout", COUNT, "CODE", 0, 31, 18, "as timeout (default: 18, about a second)")
// clang-format on

enum plan_setting {
#define X(member, ...) PLAN_##member,
    PLAN_SETTINGS(X)
#undef X
    PLAN_SETTING_COUNT,
};

/* The values of the CHOICE options, in the order in which the table lists them. */
enum {
    TRANSPORT_RC,
    TRANSPORT_UC,
    TRANSPORT_UD
};
enum {
    FAIL_NONE,
    FAIL_LOCAL,
    FAIL_REMOTE
};
enum {
    STOP_NONE,
    STOP_REQUESTER,
    STOP_RESPONDER
};
enum {
    STORM_NONE,
    STORM_CONTEXT,
    STORM_PD,
    STORM_CQ,
    STORM_QP,
    STORM_MR,
    STORM_DOORBELL,
    STORM_STATUS
};

/* One entry of --request. Each QP cycles through the entries in order. */
struct request_kind {
    uint32_t opcode; /* enum ibv_wr_opcode */
    uint32_t sge_count;
    uint32_t sizes[PLAN_MAX_SGES];
};

/* A client sends this struct to its server unchanged, so the layout is part of their protocol. */
struct plan {
#define X(member, ...) uint64_t member;
    PLAN_SETTINGS(X)
#undef X
    uint64_t kind_count;
    struct request_kind kinds[PLAN_MAX_KINDS];
};

struct plan plan_default(void);

/* Each parses an option's value. Returns 0, or -EINVAL with the form that was expected. */
int plan_set(struct plan *plan, enum plan_setting which, const char *text, struct reason *reason);
int plan_set_mix(struct plan *plan, const char *text, struct reason *reason);

/* Parses a line of options, such as "--request read:4K --qps 8". Returns 0 or -EINVAL. */
int plan_parse_arguments(struct plan *plan, const char *arguments, struct reason *reason);

/*
 * Fills in the defaults that depend on other settings, and validates the plan, which may have come
 * from the network. Returns 0 or -EINVAL.
 */
int plan_finish(struct plan *plan, struct reason *reason);

static inline uint64_t kind_size(const struct request_kind *kind)
{
    uint64_t size = 0;

    for (uint32_t i = 0; i < kind->sge_count; i++)
        size += kind->sizes[i];
    return size;
}

static inline bool kind_is_atomic(const struct request_kind *kind)
{
    return kind->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || kind->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool kind_is_send(const struct request_kind *kind)
{
    return kind->opcode == IBV_WR_SEND || kind->opcode == IBV_WR_SEND_WITH_IMM;
}

static inline bool kind_takes_receive(const struct request_kind *kind)
{
    return kind_is_send(kind) || kind->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline bool plan_expects_failures(const struct plan *plan)
{
    return plan->failure || plan->stopped;
}

/* Whether the load may legitimately complete no request at all. */
static inline bool plan_stalls(const struct plan *plan)
{
    return plan->stopped || (plan->withholds_receives && plan->transport == TRANSPORT_RC);
}

/* The sizes that follow from a finished plan. */
struct plan_geometry {
    uint64_t largest_bytes, max_sges;
    uint64_t header_bytes; /* The GRH before a received payload on UD, or zero. */
    bool has_receives;
    uint64_t signal_every; /* One request in this many is signalled. */

    /* Each MR is divided into slots. A request uses one slot at each end. */
    uint64_t slot_bytes, slots_per_mr, mr_bytes;
    uint64_t slots_per_qp; /* With --verify each QP has slots of its own. Otherwise zero. */
};

struct plan_geometry plan_geometry(const struct plan *plan);

/* The total payload bytes of a QP's first `count` requests. */
uint64_t plan_bytes(const struct plan *plan, uint64_t count);
