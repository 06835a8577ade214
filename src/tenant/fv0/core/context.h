/*
 * An open software device: its connection to the daemon, the pages that it shares with the engine,
 * and the tables of its objects. fv0/provider/open.c creates and destroys it.
 *
 * The program's threads, the context thread and the map thread all use a context. Calls to the
 * daemon, and changes to the tables and lists, are made under process_lock(). The data path reads
 * the tables with no lock. Members that have another lock say so.
 */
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

/*
 * The socket of asynchronous events. The library keeps a writing end too, so that it can report the
 * daemon's death. In the child of a fork, `write_fd` is -1.
 */
struct event_socket {
    int read_fd, write_fd;
};

/* The tenant's side of the staged path. See fv0/mr/staging.h. */
struct staging_state {
    _Atomic uint32_t done_seq;  /* The sequence number of the next bounce request to execute. */
    struct spinlock lock;       /* Held while bounce requests are executed. */
    struct table failed_writes; /* By the handle in a bounce request, of a QP or an XRC SRQ. */
    /* The large bounce buffer and its memfd. The buffer is NULL until bounce.h adds it. */
    uint8_t *_Atomic large_buffer;
    int large_fd;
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
    /*
     * Set once the daemon has died, and in the child of a fork. Outstanding work is then flushed,
     * destroying an object succeeds, and other calls to the daemon fail with EIO.
     */
    atomic_bool is_disconnected;
    atomic_bool poller_is_waiting; /* A thread naps or yields in a poll, and so will poll again. */
    /*
     * A thread has found an unarmed CQ empty since the context thread last served the staged
     * path.
     */
    atomic_bool has_busy_polled;
    struct staging_state staging;
    struct table qps; /* This table and the next seven are indexed by the daemon's handles. */

    struct table cqs, channels, mrs, mws, pds, srqs, xrcds;
    /* A hash table of KEY_BUCKETS chains, for posting. Under `keys_lock`. */
    struct soft_mr **mrs_by_key;
    struct spinlock keys_lock;
    struct context_thread thread;
    struct map_thread map_thread;
    struct engine_link engine_link;
    bool has_kernel_copies; /* The engine may use process_vm_readv() on this process. */
    bool is_operator;       /* The daemon treats this process as an operator. */
    struct list ahs;        /* Address handles, which exist only in the library. */
    /* Keeps an object in its table while one of its events is being returned to the program. */
    pthread_mutex_t events_lock;
    struct event_socket async_events;
    struct arena arena;
    struct device_description description;
    uint32_t device_index;
    struct list link;                   /* In `soft_contexts`. */
    int socket;                         /* The connection to the daemon. */
    int page_fd;                        /* The memfd behind `page`. */
    int wake_engine_fd;                 /* An eventfd that ends the engine's sleep. */
    struct verbs_context unchecked_ops; /* The function pointers from before faults_patch(). */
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

/* Hold process_lock() for the next four functions. Each returns 0 or a negative errno. */

/* Sends a request and waits for the reply. If the daemon refuses with a reason, logs the reason. */
int context_call(struct soft_context *context, const struct request *request, struct reply *reply);
int context_call_with_fds(struct soft_context *context, const struct request *request,
                          const struct descriptors *sent, struct reply *reply,
                          struct descriptors *received);

/* Succeeds on a disconnected context too, whose objects have gone with the daemon. */
int context_destroy_object(struct soft_context *context, enum request_type verb, uint32_t handle);
/* Has the daemon map a range of the file `fd`, and stores the handle of that segment. */
int context_map_segment(struct soft_context *context, int fd, const struct share_request *range,
                        uint32_t *segment);

/* `doorbell` is a QP's handle or DOORBELL_BOUNCE_RING. Call context_wake_engine() afterwards. */
static inline void context_ring_doorbell(struct soft_context *context, uint32_t doorbell)
{
    uint32_t word = doorbell / 64;

    atomic_fetch_or(&context->page->doorbells[word], UINT64_C(1) << doorbell % 64);
    atomic_fetch_or(&context->page->doorbell_groups, UINT64_C(1) << word / DOORBELL_GROUP_WORDS);
}

/* Call after ringing a doorbell, or after publishing a WQE and then a full fence. */
static inline void context_wake_engine(struct soft_context *context)
{
    if (unlikely(context->engine->asleep))
        eventfd_write(context->wake_engine_fd, 1);
}
