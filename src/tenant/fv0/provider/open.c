#include "tenant/fv0/provider/open.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ipc/client.h"
#include "ipc/shared_memory.h"
#include "tenant/common/bind_mw.h"
#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/core/bounce.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/mr/backing.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/fv0/mr/prefetch.h"
#include "tenant/fv0/mr/register.h"
#include "tenant/fv0/provider/context_thread.h"
#include "tenant/fv0/provider/device.h"
#include "tenant/fv0/provider/domains.h"
#include "tenant/fv0/provider/pd.h"
#include "tenant/fv0/provider/query.h"
#include "tenant/fv0/queues/affinity.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/cq.h"
#include "tenant/fv0/queues/poll.h"
#include "tenant/fv0/queues/poll_ex.h"
#include "tenant/fv0/queues/post.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"
#include "tenant/fv0/queues/xrc_qp.h"
#include "tenant/fv0/queues/xrcd.h"
#include "tenant/memory/map_events.h"

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The reading ends of event sockets stay open, because the program holds their numbers. */
static void close_own_fds(struct soft_context *context)
{
    close_fd(&context->socket);
    close_fd(&context->page_fd);
    close_fd(&context->wake_engine_fd);
    close_fd(&context->thread.wake_fd);
    close_fd(&context->async_events.write_fd);
}

static void detach_from_parent(struct soft_context *context)
{
    context->is_disconnected = true;
    context->verbs.context.cmd_fd = -1;
    context->staging.done_seq = 0;
    context->staging.lock = (struct spinlock){0};
    context->thread = (struct context_thread){.wake_fd = context->thread.wake_fd};
    context->map_thread = (struct map_thread){0};
    context->keys_lock = (struct spinlock){0};
    list_init(&context->engine_link.link);
    close_own_fds(context);
    shared_memory_disown(context->page, sizeof(*context->page));
    bounce_drop_large(context);
    arena_after_fork(&context->arena);
}

void soft_after_fork_in_child(void)
{
    backing_after_fork_in_child();
    list_for_each (context, &soft_contexts, struct soft_context, link)
        detach_from_parent(context);
    affinity_after_fork();
}

/* As on a real device, closing a context destroys the objects that remain in it. */
static void free_table(struct table *table, void (*free_object)(void *object))
{
    for (uint32_t handle = 0; handle < table->limit; handle++) {
        void *object = table_get(table, handle);

        if (object)
            free_object(object);
    }
    table_destroy(table);
}

static void free_context(struct soft_context *context)
{
    free_table(&context->mrs, mr_free);
    free(context->mrs_by_key);
    ranges_remove_engine(&context->engine_link);
    close_own_fds(context);
    close_fd(&context->async_events.read_fd);
    if (context->page)
        munmap(context->page, sizeof(*context->page));
    if (context->engine)
        munmap((void *)context->engine, sizeof(*context->engine));
    bounce_drop_large(context);
    arena_destroy(&context->arena);
    table_destroy(&context->staging.failed_writes);
    free_table(&context->qps, qp_free);
    free_table(&context->cqs, cq_free);
    free_table(&context->srqs, free);
    free_table(&context->xrcds, free);
    free_table(&context->channels, free);
    free_table(&context->mws, free);
    domains_close_context(&context->verbs.context);
    free_table(&context->pds, free);
    list_for_each (ah, &context->ahs, struct soft_ah, link)
        free(ah);
    free(context);
}

static int take_descriptors(struct soft_context *context, struct descriptors *received)
{
    if (received->count != OPEN_FD_COUNT) {
        descriptors_close(received);
        return -EMFILE;
    }
    context->wake_engine_fd = received->fds[OPEN_FD_WAKE_ENGINE];
    context->thread.wake_fd = received->fds[OPEN_FD_WAKE_CONTEXT_THREAD];
    context->async_events.read_fd = received->fds[OPEN_FD_ASYNC_READ];
    context->async_events.write_fd = received->fds[OPEN_FD_ASYNC_WRITE];

    int fd = received->fds[OPEN_FD_ENGINE_PAGE];
    void *engine = mmap(NULL, sizeof(*context->engine), PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    if (engine == MAP_FAILED)
        return -ENOMEM;
    context->engine = engine;
    return 0;
}

static int open_at_daemon(struct soft_context *context, const char *name, struct reason *reason)
{
    context->socket = client_connect(reason);

    int error = context->socket < 0 ? context->socket
                                    : client_join(context->socket, &process.tenant, reason);
    if (error)
        return error;

    /* Look it up by name: the daemon may have been restarted since the devices were listed. */
    int index = device_find(context->socket, name, &context->description);
    if (index < 0)
        return index;

    void *page;
    context->page_fd = shared_memory_allocate(sizeof(*context->page), &page);
    if (context->page_fd < 0)
        return context->page_fd;
    context->page = page;

    struct request request = {.type = REQUEST_OPEN, .handle = index};
    struct descriptors sent = {.fds = {context->page_fd}, .count = 1};
    struct descriptors received;
    struct reply reply;
    error = context_call_with_fds(context, &request, &sent, &reply, &received);
    if (error)
        return error;
    context->device_index = index;
    context->is_operator = reply.number;
    return take_descriptors(context, &received);
}

static enum staging_cause ask_for_kernel_copies(struct soft_context *context)
{
    struct request request = {.type = REQUEST_KERNEL_COPIES,
                              .page_address = (uintptr_t)context->page};
    struct reply reply;

    return context_call(context, &request, &reply) ? STAGING_NOT_ASKED : reply.number;
}

/*
 * Under Yama, a process must name the daemon as its ptracer before the daemon can access its
 * memory. Without Yama the prctl() fails.
 */
static void allow_kernel_copies(struct soft_context *context)
{
    enum staging_cause cause = ask_for_kernel_copies(context);
    struct ucred daemon;
    socklen_t size = sizeof(daemon);

    if (cause == STAGING_NO_ACCESS &&
        getsockopt(context->socket, SOL_SOCKET, SO_PEERCRED, &daemon, &size) == 0 && daemon.pid &&
        (daemon.uid == 0 || daemon.uid == geteuid()) &&
        prctl(PR_SET_PTRACER, (unsigned long)daemon.pid) == 0)
        cause = ask_for_kernel_copies(context);
    context->has_kernel_copies = cause == STAGING_NONE;
}

/* Even without kernel copies, the engine must see each pause, for its on-demand regions. */
static void link_engine(struct soft_context *context)
{
    context->engine_link.interlock = &context->page->interlock;
    context->engine_link.socket = context->socket;
    ranges_add_engine(&context->engine_link);
}

/* verbs.h calls through these pointers, and treats a NULL extended verb as unsupported. */
static void fill_verbs(struct soft_context *context, struct ibv_device *device)
{
    context->verbs = (struct verbs_context){
        .query_port = soft_query_port_ex,
        .query_device_ex = soft_query_device_ex,
        .advise_mr = soft_advise_mr,
        .alloc_null_mr = soft_alloc_null_mr,
        .alloc_td = soft_alloc_td,
        .dealloc_td = soft_dealloc_td,
        .alloc_parent_domain = soft_alloc_parent_domain,
        .query_rt_values = soft_query_rt_values,
        .create_cq_ex = soft_create_cq_ex,
        .modify_cq = soft_modify_cq,
        .create_qp_ex = soft_create_qp_ex,
        .open_qp = soft_open_qp,
        .create_srq_ex = soft_create_srq_ex,
        .get_srq_num = soft_get_srq_num,
        .open_xrcd = soft_open_xrcd,
        .close_xrcd = soft_close_xrcd,
        .modify_qp_rate_limit = soft_modify_qp_rate_limit,
        .sz = sizeof(struct verbs_context),
        .context =
            {
                .device = device,
                .ops =
                    {
                        ._compat_query_device = soft_query_device,
                        ._compat_query_port = soft_query_port,
                        .poll_cq = soft_poll_cq,
                        .req_notify_cq = soft_req_notify_cq,
                        .post_send = soft_post_send,
                        .post_recv = soft_post_recv,
                        .post_srq_recv = soft_post_srq_recv,
                        .alloc_mw = soft_alloc_mw,
                        .bind_mw = bind_mw_by_post,
                        .dealloc_mw = soft_dealloc_mw,
                    },
                /* Programs duplicate this to import a device. It is sealed against write(). */
                .cmd_fd = context->page_fd,
                .async_fd = context->async_events.read_fd,
                .num_comp_vectors = 1,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .abi_compat = __VERBS_ABI_IS_EXTENDED,
            },
    };
}

static int open_context(struct soft_context *context, struct ibv_device *device,
                        struct reason *reason)
{
    int error = process_read_settings(reason);

    if (error)
        return error;
    context->mrs_by_key = calloc(KEY_BUCKETS, sizeof(void *));
    if (!context->mrs_by_key || table_init(&context->qps, LIMIT_QPS) ||
        table_init(&context->cqs, LIMIT_CQS) || table_init(&context->channels, LIMIT_CHANNELS) ||
        table_init(&context->mrs, LIMIT_MRS) || table_init(&context->mws, LIMIT_MRS) ||
        table_init(&context->pds, LIMIT_PDS) || table_init(&context->srqs, LIMIT_SRQS) ||
        table_init(&context->xrcds, LIMIT_XRCDS) ||
        table_init(&context->staging.failed_writes, XRC_HANDLE_OFFSET + LIMIT_SRQS))
        return -ENOMEM;
    error = open_at_daemon(context, device->name, reason);
    if (error)
        return error;
    link_engine(context);
    if (!process.stages_all_memory)
        allow_kernel_copies(context);
    fill_verbs(context, device);
    return context_thread_start(context);
}

struct ibv_context *soft_open_device(struct ibv_device *device)
{
    struct soft_context *context = malloc(sizeof(*context));
    struct reason reason = {0};

    if (!context)
        return NULL;
    *context = (struct soft_context){
        .thread.wake_fd = -1,
        .events_lock = PTHREAD_MUTEX_INITIALIZER,
        .async_events = {-1, -1},
        .socket = -1,
        .page_fd = -1,
        .wake_engine_fd = -1,
    };
    arena_init(&context->arena);
    list_init(&context->ahs);
    list_init(&context->engine_link.link);

    process_lock();
    int error = open_context(context, device, &reason);
    if (error)
        free_context(context);
    else
        list_append(&soft_contexts, &context->link);
    process_unlock();

    if (!error)
        return &context->verbs.context;
    log_line("cannot open %s: %s", device->name, *reason.text ? reason.text : strerror(-error));
    return null_with_errno(error);
}

bool soft_owns_descriptor(int cmd_fd)
{
    struct stat given, ours;
    bool is_ours = false;

    if (fstat(cmd_fd, &given))
        return false;
    process_lock();
    list_for_each (context, &soft_contexts, struct soft_context, link)
        is_ours |= fstat(context->page_fd, &ours) == 0 && ours.st_dev == given.st_dev &&
                   ours.st_ino == given.st_ino;
    process_unlock();
    return is_ours;
}

bool soft_needs_gate(struct ibv_context *verbs)
{
    const struct soft_context *context = soft_context_of(verbs);

    return context->description.isolation == ISOLATION_PREEMPT ||
           context->description.isolation == ISOLATION_WINDOW;
}

int soft_close_device(struct ibv_context *verbs)
{
    struct soft_context *context = soft_context_of(verbs);

    context_thread_stop(context);
    affinity_restore_all();
    process_lock();
    mr_map_close_context(context);
    list_remove(&context->link);
    client_shutdown(context->socket);
    free_context(context);
    if (list_is_empty(&soft_contexts) && !backing_next(NULL))
        map_events_stop();
    process_unlock();
    return 0;
}
