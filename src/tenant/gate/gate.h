/*
 * The gate stands between a program's send queues and a device, and changes only their timing. It
 * holds requests back, cuts large ones, and hides the completions that it causes.
 *
 * To the device, each QP completes on a CQ that is the gate's alone. What the program should see
 * waits in a gate_cq. Receives never pass through here.
 *
 * It does no I/O and reads no clock but through `gate_device`, and takes no lock: calls on one gate
 * must not overlap. It allocates only when an object is made or resized.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "abi/gate_page.h"
#include "base/list.h"
#include "base/table.h"
#include "sched/bucket.h"

/* A QP's handle is below this. */
#define GATE_HANDLES (1 << 22)
/* How much larger than the program's the gate's CQ must be. */
#define GATE_CQ_EXTRA 6144
/* The depth of the control QP and of its CQ. */
#define GATE_TICKETS 1024

struct gate_completion {
    struct ibv_wc wc;
    uint64_t timestamp, wallclock_ns; /* If the device gives them. */
    /*
     * When it completed, or else a time after it was polled, or zero. `now_ns` is a poor stand-in:
     * a caller that loses its core makes it too early or too late.
     */
    uint64_t done_ns;
};

struct gate_cq;

struct gate_ops {
    int (*post)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
    /* Never waits. Returns how many, or a negative number on failure. */
    int (*poll)(struct ibv_cq *cq, int max_count, struct gate_completion *completions);
    /*
     * Raises the event of the program's CQ. Returns true if that takes effect later, and the caller
     * will then take one from `cq->announcements`.
     */
    bool (*raise_event)(struct gate_cq *cq);
    /* For the few requests whose latency is sampled. With NULL, none is. */
    uint64_t (*read_clock_ns)(void);
};

struct gate {
    const struct gate_ops *device;
    struct table qps; /* By the device's handle. */
    struct list ports;
    struct list busy_cqs;            /* Those with timed requests in flight. */
    uint32_t held;                   /* Requests, in all QPs. */
    struct gate_qp *by_number[1021]; /* Chains. */
};

/* What pausing QPs takes, on a device with WAIT and ENABLE. */
struct gate_control {
    struct ibv_qp *control; /* Managed, and ready to send. Completes on `tickets`. */
    struct ibv_cq *tickets;
    struct ibv_qp *releaser; /* Not managed, ready to send. Completes on `releases`. */
    struct ibv_cq *releases;
};

/* One direction of a port, as this process uses it. */
struct gate_run_queue {
    struct list ready; /* QPs whose next held request goes this way, and may. */
    uint64_t in_flight_cost;
    uint64_t paced_ns; /* Nothing is posted before this. */
};

struct gate_port {
    struct gate *gate;
    struct list link;
    struct gate_page *page;
    struct gate_policy policy; /* Our copy. */
    bool is_shaping;
    struct gate_run_queue run_queues[DIRECTION_COUNT];
    enum direction last_direction;
    struct bucket buckets[CAP_COUNT];
    struct list timed; /* QPs whose work counts against a window, longest without progress first. */

    uint32_t timed_qps;

    struct gate_control control; /* All NULL unless the device can preempt. */
    struct gate_qp *current_qp;  /* The last QP to be given work. */
    uint32_t tickets_issued, tickets_passed, tickets_released;
    double turns_owed;
};

enum gate_arming {
    GATE_UNARMED,
    GATE_ARMED_FOR_ERRORS,
    GATE_ARMED,
};

struct gate_cq {
    struct ibv_cq *device;
    struct gate_entry *entries; /* The ring that the program polls. */
    uint32_t mask, head, tail;
    uint32_t in_flight;       /* Device requests not known to be done. */
    uint32_t timed_in_flight; /* Those that count against GATE_CQ_EXTRA. */
    uint64_t in_flight_cost;
    struct list busy_link;
    enum gate_arming arming;
    uint32_t pending_events; /* Under way. Nothing can be polled until its event has been raised. */
    bool has_failed;
};

struct gate_qp_setup {
    struct ibv_qp *device;
    uint32_t handle, number; /* That QP's. We outlast it. */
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
    bool has_failed; /* Since its last reset. */
    bool is_ready;   /* It has reached RTS, and has not failed. */

    /* The program's requests: polled <= issued <= posted. Those from `issued` on are held. */
    uint32_t polled, issued, posted;
    uint32_t offset;      /* Into the request at `issued`. */
    uint32_t last_failed; /* The last to have been completed in error, if `has_reported`. */
    bool has_last_failed;
    uint32_t last_passthrough; /* The last to go to the device as the program wrote it. */
    uint8_t *held;
    uint32_t held_mask, held_stride;

    /* The device's requests. */
    uint32_t retired, submitted;
    struct gate_record *records;
    uint32_t record_mask;
    uint32_t timed_in_flight;
    uint64_t timed_cost[DIRECTION_COUNT]; /* Its part of each lane's cost in flight. */
    uint64_t progress_ns;
    uint64_t quantum_used; /* Given since its turn among this process's QPs began. */
    bool is_overdue;
    bool is_busy;
    bool is_suspended;
    struct list ready_link, timed_link;
    struct stopwatch stopwatch;
};

/* Those that can fail return 0 or -ENOMEM. */
int gate_init(struct gate *gate, const struct gate_ops *device);
void gate_destroy(struct gate *gate);

/* `control` may be NULL. A port lasts as long as its gate. */
void gate_port_init(struct gate_port *port, struct gate *gate, struct gate_page *page,
                    const struct gate_control *control);

/* Zeroed memory is a CQ of no depth. Resizing keeps what is waiting. */
int gate_cq_resize(struct gate_cq *cq, uint32_t depth);
void gate_cq_destroy(struct gate_cq *cq);

/* The room that a kept request needs: for its SGEs, one SGE and its inline payload, or a window. */
static inline uint64_t gate_body_size(const struct ibv_qp_cap *capacity)
{
    uint64_t size = max_u64(capacity->max_send_sge * sizeof(struct ibv_sge),
                            sizeof(struct ibv_sge) + capacity->max_inline_data);

    return align_up(max_u64(size, sizeof(struct ibv_mw)), sizeof(uint64_t));
}

/* How deep the device's send queue should be, to leave room for pieces and WAITs. */
uint32_t gate_device_depth(uint32_t depth, bool takes_waits);

int gate_qp_init(struct gate_qp *qp, struct gate *gate, const struct gate_qp_setup *setup);
void gate_qp_destroy(struct gate_qp *qp, uint64_t now_ns);

/* The device's QP has been reset: forgets its port, its work and its unpolled completions. */
void gate_qp_reset(struct gate_qp *qp, uint64_t now_ns);
void gate_qp_set_port(struct gate_qp *qp, struct gate_port *port);

/* While it is suspended nothing is posted to the device's QP, which may be reset or destroyed. */
void gate_qp_suspend(struct gate_qp *qp, bool is_suspended);

/* Gives the device all that the QP holds, whatever the policy. Returns whether it held anything. */
bool gate_qp_flush(struct gate_qp *qp, uint64_t now_ns);

/*
 * Takes up new policies. Call it before the functions below. If it returns false there is nothing
 * to time, and they may be given any `now_ns`, which spares a program that is alone the clock.
 */
bool gate_refresh(struct gate *gate);

/* As ibv_post_send(). */
int gate_post(struct gate_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
              uint64_t now_ns);

static inline uint32_t gate_qp_room(const struct gate_qp *qp)
{
    return qp->setup.capacity.max_send_wr - (qp->posted - qp->polled);
}

/* Collects one CQ's completions from the device. */
void gate_reap(struct gate *gate, struct gate_cq *cq, uint64_t now_ns);

/* Raises the event of an armed CQ for what has been collected and not yet polled, if anything. */
void gate_notify_unpolled(struct gate *gate, struct gate_cq *cq);

/* Hands the program what has been collected. Returns how many. */
int gate_take(struct gate_cq *cq, int max_count, struct gate_completion *completions);

/* Whether work is waiting that only gate_progress() will move. */
bool gate_has_work(const struct gate *gate);

/*
 * Collects completions and posts what may go. Returns when it should next be called if no
 * completion comes first, or NEVER.
 */
uint64_t gate_progress(struct gate *gate, uint64_t now_ns);
