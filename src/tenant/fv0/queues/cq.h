/*
 * A completion queue of a software device: its state, and the verbs that create, resize and destroy
 * it. Polling is in poll.c.
 *
 * The engine writes the ring. Any thread may call the verbs, which take process_lock() and, inside
 * that, the CQ's spinlock.
 */
#pragma once

#include "abi/queues.h"
#include "tenant/fv0/core/context.h"

#define CQ_TIMESTAMP_FIELDS \
    (IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

/* The completion of a WRITE, which is deferred until the peer's reply lands. See waiting.c. */
struct deferred_cqe {
    const _Atomic uint32_t *writes_landed; /* The QP's counter, which the reply will change. */
    uint32_t landed_at_post;
    uint64_t deferred_ns; /* How long it has been deferred. */
};

/*
 * One ring. A resized CQ keeps its old rings, because an empty poll may still be reading one
 * without the lock.
 */
struct cq_storage {
    struct ring ring;
    struct arena_block block;
    struct cq_storage *older;
};

struct soft_cq {
    union {
        struct ibv_cq verbs;
        struct ibv_cq_ex extended;
        uint8_t room_for_newer_headers[2 * sizeof(struct ibv_cq_ex)];
    };
    struct soft_context *context;
    uint32_t handle;         /* A copy that the program cannot overwrite. */
    struct cq_memory memory; /* The page of `first`, and the ring of `newest`. */
    struct cq_storage *_Atomic newest;
    struct spinlock lock;  /* Covers taking completions, `deferred`, and the two lists. */
    _Atomic uint32_t next; /* The entry to read. An empty poll reads it with no lock. */
    /* Hints for waiting.c. */
    bool has_channel; /* The program can sleep on events, so polls need not nap. */
    atomic_bool is_deferring;
    struct deferred_cqe deferred;
    _Atomic uint32_t empty_polls;
    /* An estimate of what the last QP to complete has yet to send. */
    _Atomic uint64_t backlog_bytes;

    struct list senders, receivers; /* The work queues that complete here. */
    uint32_t xrc_srqs;              /* The XRC SRQs that complete here. Under process_lock(). */
    struct cq_storage first;
    uint32_t completion_events, async_events; /* How many events the program has been given. */
    bool has_told_of_flush; /* An event has followed the daemon's death. Under `lock`. */

    /* For an extended CQ. */
    struct ibv_pd *parent_domain; /* Or NULL. */
    struct spinlock poll_lock;    /* Held from ibv_start_poll() to ibv_end_poll(). */
    struct ibv_wc current;
    uint64_t current_ns;
};

static inline struct soft_cq *soft_cq_of(struct ibv_cq *verbs)
{
    return container_of(verbs, struct soft_cq, verbs);
}

/* Makes polls skip the completions of a QP that has been reset or destroyed. Hold `cq->lock`. */
void cq_void_completions(struct soft_cq *cq, uint32_t qp_handle);

/* Frees a struct soft_cq, but not its blocks in the arena. */
void cq_free(void *object);

struct ibv_cq *soft_create_cq(struct ibv_context *verbs, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector);
int soft_resize_cq(struct ibv_cq *verbs, int depth);
int soft_modify_cq(struct ibv_cq *verbs, struct ibv_modify_cq_attr *attributes);
int soft_destroy_cq(struct ibv_cq *verbs);

/* Counts the receive completions in a CQ, and the signalled sends that have not been polled. */
uint32_t soft_cq_pending_count(struct ibv_cq *verbs);

/* For the gate: empty polls of `hidden` will wait as those of the program's CQ `visible` would. */
void soft_cq_inherit_waiting(struct ibv_cq *hidden, const struct ibv_cq *visible);

/* Creates a CQ without the extended polling functions. Returns NULL with errno on failure. */
struct soft_cq *cq_create(struct ibv_context *verbs, const struct ibv_cq_init_attr_ex *init);
