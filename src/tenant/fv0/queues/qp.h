/* A queue pair of a software device. */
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
    struct ibv_qp_cap capacity;
    uint32_t plain_opcodes; /* Those that need no more than a send_wqe. */
    uint8_t forced_flags;   /* IBV_SEND_SIGNALED, with sq_sig_all. */
    struct work_queue send, receive;
    /* For copying small payloads as they are posted, under `send.lock`. */
    struct ring slots;
    struct readable_mr source; /* The last one used. */
    bool has_inbound;          /* A request before `inbound_end` may still write to memory. */
    uint32_t inbound_end;
    struct pingpong_detector pingpong;
    struct stopwatch stopwatch;

    struct failed_write failed_write;
    struct arena_block block;
    struct wr_builder *builder; /* For ibv_wr_*, or NULL. */
    uint32_t group_count;       /* Multicast groups that it is attached to. */
    uint32_t async_events;      /* Handed to the program. */
};

static inline struct soft_qp *soft_qp_of(struct ibv_qp *verbs)
{
    return container_of(verbs, struct soft_qp, verbs);
}

/* Frees a struct soft_qp, but not what it has in the arena. */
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

/* For the gate. A managed QP's requests run only once an ENABLE lets them: abi/cross_channel.h. */
struct ibv_qp *soft_create_control_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
                                      bool is_managed);
