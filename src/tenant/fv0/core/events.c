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
    if (received.count != 2) {
        descriptors_close(&received);
        context_destroy_object(context, REQUEST_DESTROY_CHANNEL, reply.handle);
        return -EMFILE;
    }
    *channel = (struct soft_channel){
        .verbs = {.context = &context->verbs.context, .fd = received.fds[0]},
        .events = {.read_fd = received.fds[0], .write_fd = received.fds[1]},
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
        close(channel->events.read_fd);
        if (channel->events.write_fd >= 0)
            close(channel->events.write_fd);
        free(channel);
    }
    process_unlock();
    return positive_errno(error);
}

void events_send(const struct event_socket *socket, uint32_t type, uint32_t handle)
{
    struct event_message message = {.type = type, .handle = handle};

    send(socket->write_fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

int events_receive(const struct event_socket *socket, struct event_message *message)
{
    if (socket->write_fd < 0) /* In the child of a fork, the events belong to the parent. */
        return -EIO;

    ssize_t size = read(socket->read_fd, message, sizeof(*message));
    return size == sizeof(*message) ? 0 : size < 0 ? -errno : -EIO;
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

/*
 * Readers skip the events of destroyed objects. But a program that saw the descriptor readable in
 * poll(2) would then block in its read. So this function reads every queued event, and queues it
 * again if its object still exists.
 */
static void drop_stale_events(struct soft_context *context, const struct event_socket *socket)
{
    struct event_message message;
    int size = 0;

    if (socket->write_fd < 0 || ioctl(socket->read_fd, FIONREAD, &size) ||
        size / sizeof(message) > MAX_EVENTS_FILTERED)
        return;
    for (; size > 0 && recv(socket->read_fd, &message, sizeof(message), MSG_DONTWAIT) > 0;
         size -= sizeof(message)) {
        struct table *table = socket == &context->async_events
                                  ? events_object_table(context, message.type)
                                  : &context->cqs;

        if (!table || table_get(table, message.handle))
            events_send(socket, message.type, message.handle);
    }
}

void events_remove_object(struct soft_context *context, struct table *table, uint32_t handle,
                          struct ibv_comp_channel *channel)
{
    pthread_mutex_lock(&context->events_lock);
    table_remove(table, handle);
    pthread_mutex_unlock(&context->events_lock);
    drop_stale_events(context, &context->async_events);
    if (channel)
        drop_stale_events(context, &soft_channel_of(channel)->events);
}

void events_await_acks(pthread_mutex_t *mutex, pthread_cond_t *changed,
                       const uint32_t *acknowledged, uint32_t delivered)
{
    pthread_mutex_lock(mutex);
    while (counter_before(*acknowledged, delivered))
        pthread_cond_wait(changed, mutex);
    pthread_mutex_unlock(mutex);
}
