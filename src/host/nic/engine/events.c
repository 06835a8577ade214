#include "host/nic/engine/events.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/nic/engine/engine.h"

/* Many programs never read their asynchronous events, so retries back off exponentially. */
#define FIRST_RETRY_NS (200 * MICROSECOND)
#define LONGEST_RETRY_NS SECOND
#define SENDS_PER_ATTEMPT 8

static bool send_first_pending(struct event_queue *queue)
{
    struct event_source *source = list_first(&queue->backlog, struct event_source, link);
    struct event_message message = {.type = __builtin_ctz(source->pending_types),
                                    .handle = source->handle};

    queue->engine->turn.work += WORK_PER_SYSTEM_CALL;
    if (send(queue->fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return false;
    source->pending_types &= source->pending_types - 1;
    if (!source->pending_types)
        list_remove(&source->link);
    return true;
}

static void send_backlog(struct timer *retry)
{
    struct event_queue *queue = container_of(retry, struct event_queue, retry);

    queue->retry_ns = min_u64(2 * queue->retry_ns, LONGEST_RETRY_NS);
    for (int i = 0; i < SENDS_PER_ATTEMPT && send_first_pending(queue); i++) {
        queue->retry_ns = FIRST_RETRY_NS;
        if (list_is_empty(&queue->backlog))
            return;
    }
    timer_set(&queue->engine->timers, retry, queue->engine->now_ns + queue->retry_ns);
}

int event_queue_open(struct event_queue *queue, struct engine *engine,
                     struct descriptors *for_tenant)
{
    int ends[2];

    *queue = (struct event_queue){
        .engine = engine, .fd = -1, .retry.fire = send_backlog, .retry_ns = FIRST_RETRY_NS};
    list_init(&queue->backlog);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    shutdown(ends[1], SHUT_RD);
    for_tenant->fds[for_tenant->count++] = ends[0];
    queue->fd = ends[1];
    return 0;
}

void event_queue_close(struct event_queue *queue)
{
    if (queue->fd >= 0)
        close(queue->fd);
}

void event_source_init(struct event_source *source, uint32_t handle)
{
    *source = (struct event_source){.handle = handle};
    list_init(&source->link);
}

void event_raise(struct event_queue *queue, struct event_source *source, uint32_t type)
{
    source->pending_types |= UINT32_C(1) << type;
    if (!list_is_linked(&source->link))
        list_append(&queue->backlog, &source->link);
    if (!timer_is_set(&queue->retry))
        send_backlog(&queue->retry);
}

void event_cancel(struct event_queue *queue, struct event_source *source)
{
    source->pending_types = 0;
    list_remove(&source->link);
    if (list_is_empty(&queue->backlog))
        timer_cancel(&queue->engine->timers, &queue->retry);
}
