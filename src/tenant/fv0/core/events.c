#include "tenant/fv0/core/events.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"

/*
 * A fuller socket is not filtered: the engine could take the space that a live event needs in order
 * to be queued again.
 */
#define MAX_EVENTS_FILTERED 128

static int create_channel(struct soft_context *context, struct soft_channel *channel)
{
    struct request request = {.type = REQUEST_CREATE_CHANNEL};
    struct descriptors received;
    struct reply reply;
    int error = context_call_with_fds(context, &request, NULL, &reply, &received);

    if (error)
        return error;
    if (received.count != 1) {
        descriptors_close(&received);
        context_destroy_object(context, REQUEST_DESTROY_CHANNEL, reply.handle);
        return -EMFILE;
    }
    *channel = (struct soft_channel){
        .verbs = {.context = &context->verbs.context, .fd = received.fds[0]},
        .handle = reply.handle,
    };
    table_put(&context->channels, reply.handle, channel);
    return 0;
}

struct ibv_comp_channel *soft_create_comp_channel(struct ibv_context *verbs)
{
    struct soft_channel *channel = malloc(sizeof(*channel));

    if (!channel)
        return NULL;
    process_lock();
    int error = create_channel(soft_context_of(verbs), channel);
    process_unlock();
    if (!error)
        return &channel->verbs;
    free(channel);
    return null_with_errno(error);
}

int soft_destroy_comp_channel(struct ibv_comp_channel *verbs)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_channel *channel = soft_channel_of(verbs);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DESTROY_CHANNEL, channel->handle);
    if (!error) {
        table_remove(&context->channels, channel->handle);
        close(verbs->fd);
        free(channel);
    }
    process_unlock();
    return positive_errno(error);
}

void events_send(int write_fd, uint32_t type, uint32_t handle)
{
    struct event_message message = {.type = type, .handle = handle};

    send(write_fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* In the child of a fork, the events belong to the parent. */
static bool is_inherited(const struct soft_context *context)
{
    return context->async_events.write_fd < 0;
}

int events_receive(const struct soft_context *context, int fd, struct event_message *message)
{
    if (is_inherited(context))
        return -EIO;

    ssize_t size = read(fd, message, sizeof(*message));
    return size == sizeof(*message) ? 0 : size < 0 ? -errno : -EPIPE;
}

bool events_is_port_event(uint32_t type)
{
    return type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE;
}

struct table *events_object_table(struct soft_context *context, uint32_t type)
{
    if (type == IBV_EVENT_DEVICE_FATAL || events_is_port_event(type))
        return NULL;
    if (type == IBV_EVENT_SRQ_LIMIT_REACHED)
        return &context->srqs;
    return type == IBV_EVENT_CQ_ERR ? &context->cqs : &context->qps;
}

/* Returns how many events the socket holds, or zero if the socket is not to be filtered. */
static size_t count_to_filter(const struct soft_context *context, int read_fd)
{
    int size = 0;

    if (is_inherited(context) || ioctl(read_fd, FIONREAD, &size))
        return 0;

    size_t count = size / sizeof(struct event_message);
    return count <= MAX_EVENTS_FILTERED ? count : 0;
}

/*
 * Readers skip the events of destroyed objects. But a program that saw the descriptor readable in
 * poll(2) would then block in its read. So this function reads `count` events, and queues each
 * again if its object still exists.
 */
static void drop_stale_events(struct soft_context *context, struct event_socket socket,
                              size_t count)
{
    struct event_message message;

    while (count-- && recv(socket.read_fd, &message, sizeof(message), MSG_DONTWAIT) > 0) {
        struct table *table = socket.read_fd == context->async_events.read_fd
                                  ? events_object_table(context, message.type)
                                  : &context->cqs;

        if (!table || table_get(table, message.handle))
            events_send(socket.write_fd, message.type, message.handle);
    }
}

/* The writing end is needed only if another CQ uses the channel, and the daemon is alive. */
static void filter_channel(struct soft_context *context, struct soft_channel *channel)
{
    struct request request = {.type = REQUEST_BORROW_CHANNEL, .handle = channel->handle};
    size_t count = count_to_filter(context, channel->verbs.fd);
    struct descriptors lent = {0};
    struct reply reply;

    if (count && channel->verbs.refcnt > 1 &&
        (context_call_with_fds(context, &request, NULL, &reply, &lent) || !lent.count) &&
        !context->is_disconnected)
        return;
    drop_stale_events(
        context, (struct event_socket){channel->verbs.fd, lent.count ? lent.fds[0] : -1}, count);
    descriptors_close(&lent);
}

void events_remove_object(struct soft_context *context, struct table *table, uint32_t handle,
                          struct ibv_comp_channel *channel)
{
    pthread_mutex_lock(&context->events_lock);
    table_remove(table, handle);
    pthread_mutex_unlock(&context->events_lock);
    drop_stale_events(context, context->async_events,
                      count_to_filter(context, context->async_events.read_fd));
    if (channel)
        filter_channel(context, soft_channel_of(channel));
}

void events_await_acks(pthread_mutex_t *mutex, pthread_cond_t *changed,
                       const uint32_t *acknowledged, uint32_t delivered)
{
    pthread_mutex_lock(mutex);
    while (counter_before(*acknowledged, delivered))
        pthread_cond_wait(changed, mutex);
    pthread_mutex_unlock(mutex);
}
