/*
 * The device under the gate: fv0's provider, or a real device's through the system's libibverbs.
 * This module holds what the wrapper knows of the differences between them.
 *
 * A struct provider is constant after provider_init(), so any thread may use it with no lock.
 */
#pragma once

#include "tenant/common/system.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/core/faults.h"
#include "tenant/fv0/provider/device.h"
#include "tenant/fv0/provider/get_event.h"
#include "tenant/fv0/provider/open.h"
#include "tenant/fv0/provider/pd.h"
#include "tenant/fv0/provider/query.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/cq.h"
#include "tenant/fv0/queues/poll.h"
#include "tenant/fv0/queues/qp.h"

/* The provider's version of a verb that libibverbs exports: soft_NAME or the system's ibv_NAME. */
#define PROVIDER(context, name) \
    (soft_owns((context)->device) ? soft_##name : SYSTEM_OF((context)->device, ibv_##name))

/* How fv0 and real devices differ, where the wrapper has to know. */
struct provider_traits {
    /*
     * The daemon executes the verbs, so it applies quotas and markings itself, and the device fails
     * when the daemon dies.
     */
    bool is_run_by_daemon;
    /* It can be told that a CQ has overrun in the gate. */
    bool reports_overruns;
    /* It has WAIT and ENABLE. */
    bool can_preempt;
    /* Its polls give each completion's time, and its extended polls may wait. */
    bool times_completions;
    /* Send queues are pinned memory, so extra depth is expensive. */
    bool pins_queues;
    /* A QP in the error state may refuse sends unless it has been in RTS. */
    bool needs_rts_to_flush;
    /*
     * A request that is posted in the error state is flushed, and raises an event. erdma and mana
     * refuse the post, bnxt_re and ionic raise no event, and EFA has no RC.
     */
    bool flush_raises_event;
    /* Posts or polls may read `qp->send_cq`, as on bnxt_re, ionic and mana. */
    bool reads_send_cq;
    /* ibv_modify_qp() may reinstall the provider's own ibv_wr_* functions. */
    bool reinstalls_wr_ops;
};

struct provider {
    struct ibv_context *verbs;
    bool is_soft; /* For this module's functions. Other code tests `traits`. */
    struct provider_traits traits;
    /* Arming a CQ that holds completions raises its event at once, as on mlx5. */
    bool arming_fires_if_not_empty;
    uint32_t port_count, max_qp_wr, max_cqe, max_message_bytes;

    /* The context's function pointers, from before the wrapper replaced them. */
    struct ibv_context_ops ops;
    typeof(((struct verbs_context *)0)->create_qp_ex) create_qp_ex;
    typeof(((struct verbs_context *)0)->create_cq_ex) create_cq_ex;
    typeof(((struct verbs_context *)0)->query_device_ex) query_device_ex;
    typeof(((struct verbs_context *)0)->alloc_null_mr) alloc_null_mr;
    typeof(((struct verbs_context *)0)->reg_dm_mr) reg_dm_mr;
};

struct ibv_context *provider_open_device(struct ibv_device *device);

/* A real device always needs the gate. fv0 needs it in the modes `window` and `preempt`. */
bool provider_needs_gate(struct ibv_context *verbs);

/* Saves the context's function pointers and queries its limits. Returns 0 or a negative errno. */
int provider_init(struct provider *provider, struct ibv_context *verbs);

/*
 * The provider's ibv_create_qp(). A provider may implement that verb through the context's
 * `create_qp_ex`, as ionic does, and so call the wrapper again. The second function is true
 * meanwhile.
 */
struct ibv_qp *provider_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
bool provider_is_creating_qp(void);

/* Whether a QP has reached RTS by some other way than the program's ibv_modify_qp(). It may sleep.
 */
bool provider_qp_may_send(struct ibv_qp *qp);

/* Tells the provider that `hidden` takes the send completions of the program's CQ `visible`. */
void provider_link_hidden_cq(const struct provider *provider, struct ibv_cq *hidden,
                             const struct ibv_cq *visible);

/* The completions that a CQ holds or is about to get, or zero if the provider cannot tell. */
uint32_t provider_pending_completions(const struct provider *provider, struct ibv_cq *cq);

/*
 * ibv_get_cq_event() for the progress thread. A thread that moves pages holds process_lock() while
 * it waits for the progress thread to pause, so this function does not take that lock.
 */
int provider_get_hidden_event(struct ibv_comp_channel *channel, struct ibv_cq **cq);

/* Fails the CQ and the QP with their events. Only with `traits.reports_overruns`. */
void provider_overrun_cq(struct ibv_qp *qp, struct ibv_cq *cq);

/* Whether a thread of the program is napping or yielding inside a poll. */
bool provider_poller_is_waiting(const struct provider *provider);

/* Converts a completion's time to the real-time clock. Only with `traits.times_completions`. */
uint64_t provider_wallclock_ns(uint64_t time_ns);

/* The rest is on the data path, where fv0 is reached by direct calls. */

/*
 * These give an object's handle. A program may have overwritten the public member, and fv0 keeps a
 * copy.
 */

static inline uint32_t provider_cq_handle(const struct provider *provider, const struct ibv_cq *cq)
{
    return provider->is_soft ? container_of(cq, struct soft_cq, verbs)->handle : cq->handle;
}

static inline uint32_t provider_qp_handle(const struct provider *provider, const struct ibv_qp *qp)
{
    return provider->is_soft ? container_of(qp, struct soft_qp, verbs)->handle : qp->handle;
}

/*
 * Polls, and never waits. With `traits.times_completions` it fills in `times_ns`, unless that is
 * NULL.
 */
static inline int provider_poll_cq(const struct provider *provider, struct ibv_cq *cq,
                                   int max_count, struct ibv_wc *completions, uint64_t *times_ns)
{
    return provider->is_soft ? soft_poll_cq_nowait(cq, max_count, completions, times_ns)
                             : provider->ops.poll_cq(cq, max_count, completions);
}

/* Lets the provider give the core away, as its own ibv_poll_cq() would after finding nothing. */
static inline void provider_wait_after_empty_poll(const struct provider *provider,
                                                  struct ibv_cq *cq, uint64_t backlog_bytes)
{
    if (provider->is_soft)
        soft_wait_after_empty_poll(cq, backlog_bytes);
}

/* Whether `fairverbs fault` makes this post fail. If so, errno has been set. */
static inline bool provider_injects_post_fault(const struct provider *provider)
{
    return provider->is_soft && faults_inject(provider->verbs, VERB_post_send);
}
