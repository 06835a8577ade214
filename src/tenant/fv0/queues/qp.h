/*
 * A queue pair of a software device: its state, and the verbs that create, change and destroy it.
 * Posting is in post.c.
 *
 * Any thread may call the verbs, which take process_lock(). They take a CQ's lock to attach or
 * empty a work queue.
 */
#pragma once

#include "tenant/fv0/mr/mr.h"
#include "tenant/fv0/mr/staging.h"
#include "tenant/fv0/queues/cq.h"
#include "tenant/fv0/queues/waiting.h"
#include "tenant/fv0/queues/work_queue.h"

struct soft_qp {
    union {
        struct ibv_qp verbs;
        struct ibv_qp_ex extended;
        uint8_t room_for_newer_headers[2 * sizeof(struct ibv_qp_ex)];
    };
    struct soft_context *context;
    struct qp_page *page;
    /* The data path indexes shared memory by this copy, which the program cannot overwrite. */
    uint32_t handle;
    struct ibv_qp_cap capacity;
    uint32_t plain_opcodes; /* The opcodes whose WQEs have no trailer, as a bit mask. */
    uint8_t forced_flags;   /* IBV_SEND_SIGNALED, with sq_sig_all. */
    struct work_queue send, receive;
    /* For copying small payloads as they are posted, under `send.lock`. */
    struct ring slots;         /* Space for payloads that do not fit in their WQEs. */
    struct readable_mr source; /* The region that was last looked up. */
    bool has_inbound;          /* A request before `inbound_end` may still write to memory. */
    uint32_t inbound_end;
    struct pingpong_detector pingpong;
    /* Samples the time from post to poll, for the tenant's statistics. */
    struct stopwatch stopwatch;

    struct failed_write failed_write;
    struct arena_block block;
    struct wr_builder *builder; /* For ibv_wr_*, or NULL. */
    uint32_t group_count;       /* Multicast groups that it is attached to. */
    uint32_t async_events;      /* How many events the program has been given. */
};

static inline struct soft_qp *soft_qp_of(struct ibv_qp *verbs)
{
    return container_of(verbs, struct soft_qp, verbs);
}

/* Frees a struct soft_qp, but not its block in the arena. */
void qp_free(void *object);

struct ibv_qp *soft_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *soft_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init);
struct ibv_qp_ex *soft_qp_to_qp_ex(struct ibv_qp *verbs);
int soft_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask);
int soft_modify_qp_rate_limit(struct ibv_qp *verbs, struct ibv_qp_rate_limit_attr *limit);
int soft_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                  struct ibv_qp_init_attr *init);
int soft_attach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid);
int soft_detach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid);
int soft_destroy_qp(struct ibv_qp *verbs);

/*
 * Creates a QP for the gate's own use, which fault injection ignores. A managed QP runs a request
 * only after an ENABLE allows it: see abi/cross_channel.h.
 */
struct ibv_qp *soft_create_control_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
                                      bool is_managed);

/* For the gate: fails the CQ and the QP, as if a completion of the QP had overrun the CQ. */
void soft_overrun_cq(struct ibv_qp *verbs, struct ibv_cq *cq);
