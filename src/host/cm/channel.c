#include "host/cm/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "host/cm/commands.h"
#include "host/cm/delivery.h"
#include "ipc/message.h"

/*
 * A reply goes only to a socket with an unnamed Unix peer. Otherwise a client could make the daemon
 * write to some service with the daemon's credentials.
 */
static bool is_socketpair(int socket)
{
    struct sockaddr_un peer = {0};
    socklen_t size = sizeof(peer);

    return getpeername(socket, (struct sockaddr *)&peer, &size) == 0 &&
           peer.sun_family == AF_UNIX && size == sizeof(peer.sun_family);
}

/* Returns the socket's error. A request that cannot be answered is not executed. */
static int serve_request(struct cm_channel *channel)
{
    struct descriptors received;
    struct cm_request request;
    struct cm_reply reply;
    int error = message_receive(channel->socket, &request, sizeof(request), &received);

    if (error && error != -EMFILE)
        return error;
    if (received.count == 1 && is_socketpair(received.fds[0])) {
        memset(&reply, 0, sizeof(reply));
        cm_execute(channel, &request, &reply);
        send(received.fds[0], &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    descriptors_close(&received);
    return 0;
}

/*
 * Runs the ids' timers until a request arrives. Only this thread's own commands make a deadline
 * earlier, so no other thread needs to wake it.
 */
static void await_request(struct cm_channel *channel)
{
    struct pollfd watched = {.fd = channel->socket, .events = POLLIN};

    while (!watched.revents) {
        pthread_mutex_lock(&channel->manager->lock);

        uint64_t now_ns = clock_now_ns();
        cm_deliver_overdue(channel, now_ns);

        uint64_t deadline_ns = channel->deadline_ns;
        pthread_mutex_unlock(&channel->manager->lock);

        struct timespec timeout = clock_timespec(deadline_ns - now_ns);
        ppoll(&watched, 1, deadline_ns == NEVER ? NULL : &timeout, NULL);
    }
}

void cm_channel_serve(struct cm_manager *manager, int socket, struct owner owner, uint32_t *objects,
                      const struct device_description *device, const struct vport *vport,
                      struct cm_netns *netns, const struct port_tenant *ports)
{
    struct cm_channel channel = {.manager = manager,
                                 .socket = socket,
                                 .owner = owner,
                                 .device = device,
                                 .ports = ports,
                                 .deadline_ns = NEVER};

    channel.objects = objects;
    channel.vport = vport;
    channel.netns = netns;
    list_init(&channel.ids);
    list_init(&channel.events);
    do
        await_request(&channel);
    while (serve_request(&channel) == 0);

    pthread_mutex_lock(&manager->lock);
    list_for_each (id, &channel.ids, struct cm_id, link)
        cm_destroy_id(id, clock_now_ns());
    pthread_mutex_unlock(&manager->lock);
    cm_netns_put(netns, &manager->namespaces);
}
