/*
 * The limits and identifiers that can be configured for each software device. The daemon sends and
 * enforces them, and the library reports them to the program.
 */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"

/* The isolation modes of a port. docs/reference/isolation.md describes them. */
enum isolation {
    ISOLATION_AUTO, /* The first of the following modes that the device supports. */
    ISOLATION_ENGINE,
    ISOLATION_PREEMPT,
    ISOLATION_WINDOW,
    ISOLATION_OFF,
    ISOLATION_COUNT,
};

static inline const char *isolation_name(enum isolation isolation)
{
    static const char *const names[ISOLATION_COUNT] = {
        [ISOLATION_AUTO] = "auto",       [ISOLATION_ENGINE] = "engine",
        [ISOLATION_PREEMPT] = "preempt", [ISOLATION_WINDOW] = "window",
        [ISOLATION_OFF] = "off",
    };

    return names[isolation];
}

/*
 * The lowest limits that may be configured. The gate's internal queues need this depth, and the
 * gate creates up to this many internal objects in a context.
 */
#define MIN_QUEUE_LIMIT 1024
#define MIN_OBJECT_LIMIT 8

/* The field, its key in `--device`, its least and greatest values, and its default. */
#define DEVICE_TRAITS(X)                                                                \
    X(max_pd, "max-pd", MIN_OBJECT_LIMIT, LIMIT_PDS, LIMIT_PDS)                         \
    X(max_mr, "max-mr", MIN_OBJECT_LIMIT, LIMIT_MRS, LIMIT_MRS)                         \
    X(max_cq, "max-cq", MIN_OBJECT_LIMIT, LIMIT_CQS, LIMIT_CQS)                         \
    X(max_qp, "max-qp", MIN_OBJECT_LIMIT, LIMIT_QPS, LIMIT_QPS)                         \
    X(max_srq, "max-srq", 1, LIMIT_SRQS, LIMIT_SRQS)                                    \
    X(max_cqe, "max-cqe", MIN_QUEUE_LIMIT, LIMIT_CQ_DEPTH, LIMIT_CQ_DEPTH)              \
    X(max_qp_wr, "max-qp-wr", MIN_QUEUE_LIMIT, LIMIT_QUEUE_DEPTH, LIMIT_QUEUE_DEPTH)    \
    X(max_sge, "max-sge", 1, LIMIT_SGES, LIMIT_SGES)                                    \
    X(max_inline, "max-inline", 32, LIMIT_INLINE_BYTES, LIMIT_INLINE_BYTES)             \
    X(mtu_bytes, "mtu", 256, LIMIT_DATAGRAM_BYTES, LIMIT_DATAGRAM_BYTES)                \
    /* A locally administered OUI, "fv", so that no program takes it for a vendor's. */ \
    X(vendor_id, "vendor-id", 1, 0xffffff, 0x026676)                                    \
    X(part_id, "part-id", 0, 0xffff, 0x6676)

struct device_traits {
#define X(field, ...) uint32_t field;
    DEVICE_TRAITS(X)
#undef X
};

/* What every software device reports, through verbs and through netlink. */
#define DEVICE_CAPABILITIES                                                                 \
    (IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN | \
     IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_XRC |               \
     IBV_DEVICE_SRQ_RESIZE)
#define PHYSICAL_LINK_DISABLED 3
#define PHYSICAL_LINK_UP 5

/* The device's MTU as an enum ibv_mtu. */
static inline int device_mtu_code(const struct device_traits *traits)
{
    return __builtin_ctz(traits->mtu_bytes / 128);
}

/*
 * A model of a NIC's timing, beyond the link rate. docs/reference/port-model.md describes it. In
 * each member, zero turns that part of the model off.
 */
struct port_model {
    uint64_t link_messages_per_s; /* The most requests a second for the whole port. */
    uint64_t qp_messages_per_s;   /* The most requests a second for one QP. */
    uint64_t delay_ns;            /* One way. */
    uint64_t cached_qps;          /* The requests of further QPs pay for a cache miss. */
};

static inline bool port_model_is_on(const struct port_model *model)
{
    return model->link_messages_per_s || model->qp_messages_per_s || model->delay_ns ||
           model->cached_qps;
}
