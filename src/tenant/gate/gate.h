/*
 * The gate stands between a program's send queues and a device, and changes only the timing of
 * requests. It executes the policy that the daemon's governor writes into each port's page
 * (governor/policy.h), and reports its counters there. Receives never pass through it.
 *
 * Posting (post.c). A request that need not wait goes straight to the device (passthrough.c). Any
 * other is copied into its QP's ring of held requests, and no later request of that QP overtakes
 * it.
 *
 * Holding (schedule.c). A QP with held requests waits in its port's run queue for the direction of
 * its next request. The QP at the head is served while the cost in flight is below the window and
 * the maximum rates allow. Completions reduce the cost in flight, and so release more work.
 *
 * Splitting (batch.c). A large WRITE or READ on RC goes to the device as a series of chunks, each a
 * request of its own. In the mode `preempt`, WAITs go between the chunks (turns.c).
 *
 * Completing (reap.c, cq.c). Each device request has a record, and every gated QP completes on a
 * hidden CQ. A send queue completes in order, so a completion retires all the records up to its
 * own. The gate signals requests as it needs, and drops those completions. The program gets one
 * completion, with its own wr_id, for the last chunk of a request that it signalled, or for the
 * first chunk that fails. That completion waits in a gate_cq until the program polls.
 *
 * A request that is submitted under a policy is called timed: it counts against the window, and the
 * delay until its completion is reported to the governor. A tenant with no active neighbour may
 * have some work in flight that is not timed, which makes its usual requests nearly free.
 *
 * The gate does I/O and reads the clock only through `gate_ops`. It takes no lock, so calls on one
 * gate must not overlap: the wrapper holds a spinlock. It allocates only when an object
 * is created or resized.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "abi/gate_page.h"
#include "base/list.h"
#include "sched/bucket.h"

/* How many more entries than the program's CQ the hidden CQ must have. */
#define GATE_CQ_EXTRA 6144
/* The depth of the control QP and of its CQ. */
#define GATE_TICKETS 1024

struct gate_completion {
    struct ibv_wc wc;
    uint64_t timestamp, wallclock_ns; /* If the device gives them. */
    /*
     * The time of the completion, or else a time just after it was polled, or zero. The caller's
     * `now_ns` is a poor substitute, because the caller may have been preempted since it read the
     * clock.
     */
    uint64_t done_ns;
};

struct gate_cq;

/* The device, as the gate uses it. */
struct gate_ops {
    /* As ibv_post_send(). */
    int (*post)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
    /* Never waits. Returns how many, or a negative number on failure. */
    int (*poll)(struct ibv_cq *cq, int max_count, struct gate_completion *completions);
    /*
     * Raises the event of the program's CQ. Returns true if the event takes effect later. The
     * gate's owner must then decrement `cq->pending_events` once it has.
     */
    bool (*raise_event)(struct gate_cq *cq);
    /* Says that a QP of a CQ that `can_overrun` has been marked as `has_overrun_cq`. */
    void (*note_overrun)(struct gate_cq *cq);
    /* Times the requests whose latency is sampled, and a post that was given no time. */
    uint64_t (*read_clock_ns)(void);
};

struct gate {
    const struct gate_ops *device;
    struct list ports;
    struct list busy_cqs; /* CQs with timed requests in flight. */
    struct list refused;  /* QPs with requests that the device has refused. */
    uint32_t held;        /* Held requests, in all QPs. */
    /* A hash table by QP number, which is all that a completion has. */
    struct gate_qp *by_number[1021];
};

/* The objects with which QPs are paused, on a device with WAIT and ENABLE. See turns.c. */
struct gate_control {
    struct ibv_qp *control; /* Managed, and ready to send. Completes on `tickets`. */
    struct ibv_cq *tickets;
    struct ibv_qp *releaser; /* Not managed, ready to send. Completes on `releases`. */
    struct ibv_cq *releases;
};

/* One direction of a port, as this process uses it. */
struct gate_run_queue {
    /* QPs whose next held request goes in this direction, and that have room for it. */
    struct list ready;
    uint64_t in_flight_cost; /* Of timed requests, except those of overdue QPs. */
    uint64_t paced_ns;       /* Nothing is posted before this. */
};

struct gate_port {
    struct gate *gate;
    struct list link;
    struct gate_page *page;
    struct gate_policy policy; /* A copy of the page's, which changes only in gate_refresh(). */
    uint64_t untimed_cost;     /* Copied with the policy. */
    bool is_shaping;           /* The policy sets some limit. */
    struct gate_run_queue run_queues[DIRECTION_COUNT];
    enum direction last_direction;    /* The run queue that was served last. */
    struct bucket buckets[CAP_COUNT]; /* For the maximum rates. */
    /* QPs whose work counts against a window, in order of their last progress, oldest first. */
    struct list timed;

    uint32_t timed_qps; /* The length of that list. */

    struct gate_control control; /* All NULL unless the device can preempt. */
    struct gate_qp *current_qp;  /* The last QP whose work was submitted. */
    /* Free-running counts: tickets posted, seen to complete, and enabled by turns_release_all(). */
    uint32_t tickets_issued, tickets_passed, tickets_released;
    double turns_owed; /* Zero-length WAITs that are due and not yet posted. */
};

enum gate_arming {
    GATE_UNARMED,
    GATE_ARMED_FOR_ERRORS,
    GATE_ARMED,
};

struct gate_cq {
    struct ibv_cq *device;      /* The hidden CQ. */
    struct gate_entry *entries; /* The ring that the program polls. */
    uint32_t mask, head, tail;
    uint32_t in_flight;       /* Device requests not known to be done. */
    uint32_t timed_in_flight; /* Timed requests, which count against GATE_CQ_EXTRA. */
    uint64_t in_flight_cost;
    struct list busy_link;
    enum gate_arming arming;
    /*
     * Events that are on their way. No completion can be polled before its event has been raised.
     */
    uint32_t pending_events;
    bool has_failed;     /* Polling the hidden CQ has failed. */
    bool has_unreported; /* Each new entry sets this flag, and only the gate's owner clears it. */
    /*
     * A completion that finds the ring full is lost, and so are all later completions. Without this
     * flag the completion waits in the hidden CQ.
     */
    bool can_overrun, has_overrun;
};

struct gate_qp_setup {
    struct ibv_qp *device;
    uint32_t number; /* Copied, because it is needed after `device` is destroyed. */
    struct gate_cq *cq;
    enum ibv_qp_type type;
    struct ibv_qp_cap capacity; /* As the program was told. */
    uint32_t device_depth;      /* At least the program's. */
    uint32_t max_message_bytes;
    bool signals_all;
};

struct gate_qp {
    struct gate_qp_setup setup;
    struct gate *gate;
    struct gate_port *port; /* NULL until INIT. */
    struct gate_qp *next_in_bucket;
    bool has_failed;     /* Since its last reset. */
    bool has_overrun_cq; /* It has lost a completion. The gate's owner clears this flag. */
    bool is_ready;       /* It has reached RTS, and has not failed. */

    /* The program's requests: polled <= issued <= posted. Those from `issued` on are held. */
    uint32_t polled, issued, posted;
    uint32_t offset;      /* Bytes of the request at `issued` that have been submitted. */
    uint32_t last_failed; /* The last request to be completed in error, if `has_last_failed`. */
    bool has_last_failed;
    uint32_t last_passthrough; /* The last request to be submitted with the program's own wr_id. */
    uint8_t *held;             /* A ring of struct held_request, by the program's index. */
    uint32_t held_mask, held_stride;

    /* Indices of the device's requests, which include chunks and WAITs: retired <= submitted. */
    uint32_t retired, submitted;
    struct gate_record *records; /* A ring, by the device's index. */
    uint32_t record_mask;
    uint32_t timed_in_flight;
    uint64_t timed_cost[DIRECTION_COUNT]; /* Its part of each run queue's cost in flight. */
    uint64_t progress_ns;                 /* Its last completion, or when timed work last began. */
    uint64_t quantum_used;                /* The cost submitted since it joined the run queue. */
    /* It has had no completion for too long, and its work counts against no window. */
    bool is_overdue;
    bool is_busy; /* It holds requests, or has timed requests in flight. */
    bool is_suspended;
    struct list ready_link, timed_link, refused_link;
    /* Samples the time from post to poll, for the tenant's statistics. */
    struct stopwatch stopwatch;
};

void gate_init(struct gate *gate, const struct gate_ops *device);

/* `control` may be NULL. A port lasts as long as its gate. */
void gate_port_init(struct gate_port *port, struct gate *gate, struct gate_page *page,
                    const struct gate_control *control);

/*
 * A zeroed gate_cq has depth zero. Resizing keeps the completions that are waiting. Returns 0 or
 * -ENOMEM.
 */
int gate_cq_resize(struct gate_cq *cq, uint32_t depth);
void gate_cq_destroy(struct gate_cq *cq);

/*
 * The space after a held request: for its SGEs, for one SGE and an inline payload, or for a copy of
 * the memory window that it binds.
 */
static inline uint64_t gate_body_size(const struct ibv_qp_cap *capacity)
{
    uint64_t size = max_u64(capacity->max_send_sge * sizeof(struct ibv_sge),
                            sizeof(struct ibv_sge) + capacity->max_inline_data);

    return align_up(max_u64(size, sizeof(struct ibv_mw)), sizeof(uint64_t));
}

/* How deep the device's send queue should be, to leave room for chunks and WAITs. */
uint32_t gate_device_depth(uint32_t depth, bool takes_waits);

/* Returns 0 or -ENOMEM. */
int gate_qp_init(struct gate_qp *qp, struct gate *gate, const struct gate_qp_setup *setup);
void gate_qp_destroy(struct gate_qp *qp, uint64_t now_ns);

/* Call after the device's QP has been reset. Drops its port, work and unpolled completions. */
void gate_qp_reset(struct gate_qp *qp, uint64_t now_ns);
void gate_qp_set_port(struct gate_qp *qp, struct gate_port *port);

/*
 * These hand a CQ and its QPs to another gate, with their held work and their work in flight. Move
 * the CQ and all of its QPs before any other call on either gate. `port` is the new gate's
 * counterpart of the QP's port, or NULL if the QP has none.
 */
void gate_qp_move(struct gate_qp *qp, struct gate *gate, struct gate_port *port);
void gate_cq_move(struct gate_cq *cq, struct gate *gate);

/* Nothing is posted to a suspended QP, so the device's QP may then be reset or destroyed. */
void gate_qp_suspend(struct gate_qp *qp, bool is_suspended);

/*
 * Submits the QP's held requests regardless of the policy, as far as the device has room. Returns
 * whether any were held.
 */
bool gate_qp_flush(struct gate_qp *qp, uint64_t now_ns);

/* Whether one of the QP's held requests names the address handle. */
bool gate_qp_holds_ah(const struct gate_qp *qp, const struct ibv_ah *ah);

/*
 * Loads any new policies. Call it before the functions below. If it returns false there is nothing
 * to time and they accept zero for `now_ns`, so a program with little in flight need not read the
 * clock.
 */
bool gate_refresh(struct gate *gate);

/* As ibv_post_send(). */
int gate_post(struct gate_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
              uint64_t now_ns);

/* How many more requests the program may post. */
static inline uint32_t gate_qp_room(const struct gate_qp *qp)
{
    return qp->setup.capacity.max_send_wr - (qp->posted - qp->polled);
}

/* Collects one CQ's completions from the device. */
void gate_reap(struct gate *gate, struct gate_cq *cq, uint64_t now_ns);

/* Raises the event of an armed CQ if completions are waiting in it, as mlx5 does on arming. */
void gate_notify_unpolled(struct gate *gate, struct gate_cq *cq);

/*
 * Returns collected completions to the program, and frees their send queue slots. Returns how many.
 */
int gate_take(struct gate_cq *cq, int max_count, struct gate_completion *completions);

/* Whether work is waiting that only gate_progress() will move. */
bool gate_has_work(const struct gate *gate);

/*
 * Collects completions and posts what may go. Returns when it should next be called if no
 * completion comes first, or NEVER.
 */
uint64_t gate_progress(struct gate *gate, uint64_t now_ns);
