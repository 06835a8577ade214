/* An open software device: a connection to the daemon, and the memory shared with its engine. */
#pragma once

#include <pthread.h>
#include <sys/eventfd.h>

#include "abi/pages.h"
#include "abi/queues.h"
#include "base/spinlock.h"
#include "base/table.h"
#include "ipc/message.h"
#include "tenant/fv0/core/arena.h"
#include "tenant/memory/ranges.h"

/* A socket of events. We hold a writing end too, to speak for a daemon that has died. */
struct event_socket {
    int read_fd, write_fd;
};

/* The tenant's side of the staged path. See fv0/mr/staging.h. */
struct staging_state {
    _Atomic uint32_t done_seq;  /* The sequence number of the next bounce request to execute. */
    struct spinlock lock;       /* Held while bounce requests are executed. */
    struct table failed_writes; /* Each QP's struct failed_write, by the QP's handle. */
};

/* See fv0/provider/context_thread.h. */
struct context_thread {
    int wake_fd; /* The socket on which the thread sleeps. The engine writes to the other end. */
    pthread_t id;
    bool is_joinable;
    atomic_bool is_stopping;
};

/* See fv0/mr/map_thread.h. */
struct map_thread {
    _Atomic uint32_t next_report; /* The next entry of the page's `busy_regions` to handle. */
    atomic_bool is_running;
    bool is_joinable;
    pthread_t id;
};

struct soft_context {
    struct context_page *page;
    const struct engine_page *engine;
    /* The daemon has gone, or this is a child of fork: work is flushed, and destroying succeeds. */
    atomic_bool is_disconnected;
    atomic_bool
        poller_is_waiting; /* A thread naps or yields inside a poll, and so will poll again. */
    atomic_bool
        has_busy_polled; /* A thread has spun on a CQ since the copier's thread last copied. */
    struct staging_state staging;
    struct table qps; /* By the daemon's handles, as are the next six. */

    struct table cqs, channels, mrs, mws, pds, srqs;
    struct soft_mr **mrs_by_key; /* KEY_BUCKETS chains, for posting. */
    struct spinlock keys_lock;
    struct context_thread thread;
    struct map_thread map_thread;
    struct engine_link engine_link; /* It is linked while the engine may make kernel copies. */
    bool is_operator;
    struct list ahs;             /* The daemon does not know of these. */
    pthread_mutex_t events_lock; /* Keeps an object in its table while its event is handed out. */
    struct event_socket async_events;
    struct arena arena;
    struct device_description description;
    uint32_t device_index;
    struct list link;
    int socket;
    int page_fd;
    int wake_engine_fd;
    struct verbs_context unchecked_ops; /* Its pointers, before faults_patch(). */
    struct verbs_context verbs;
};

/* Every open context of the process. Under process_lock(). */
extern struct list soft_contexts;

static inline struct soft_context *soft_context_of(struct ibv_context *verbs)
{
    return container_of(verbs, struct soft_context, verbs.context);
}

/* context_call(), for a caller that does not hold process_lock(). */
int context_lock_and_call(struct soft_context *context, const struct request *request,
                          struct reply *reply);

static inline const struct device_traits *soft_traits_of(struct ibv_context *verbs)
{
    return &soft_context_of(verbs)->description.traits;
}

/* Hold process_lock() for the next five. Those that can fail return 0 or a negative errno. */

/* One round trip. A refusal that comes with a reason is shown to the user. */
int context_call(struct soft_context *context, const struct request *request, struct reply *reply);
int context_call_with_fds(struct soft_context *context, const struct request *request,
                          const struct descriptors *sent, struct reply *reply,
                          struct descriptors *received);

/* Succeeds for an orphan too, whose objects have already gone. */
int context_destroy_object(struct soft_context *context, enum request_type verb, uint32_t handle);
int context_map_segment(struct soft_context *context, int fd, const struct share_request *range,
                        uint32_t *segment);

static inline void context_ring_doorbell(struct soft_context *context, uint32_t doorbell)
{
    uint32_t word = doorbell / 64;

    atomic_fetch_or(&context->page->doorbells[word], UINT64_C(1) << doorbell % 64);
    atomic_fetch_or(&context->page->doorbell_groups, UINT64_C(1) << word / DOORBELL_GROUP_WORDS);
}

/* Call after a doorbell, or after a stamp and a full fence. */
static inline void context_wake_engine(struct soft_context *context)
{
    if (unlikely(context->engine->asleep))
        eventfd_write(context->wake_engine_fd, 1);
}
