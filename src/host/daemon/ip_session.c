#include "host/daemon/ip_session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/netns.h"
#include "host/nic/ip/transmit.h"
#include "host/nic/link/link.h"
#include "host/nic/memory/segment.h"

#define ETHERNET_MTU_BYTES 1500

static struct ip_attachment *attachment_of(struct ip_interface *interface)
{
    return interface ? container_of(interface, struct ip_attachment, interface) : NULL;
}

/* The caller holds `ip_lock`. */
static struct ip_attachment *find_attachment(const struct ip_client *client)
{
    return attachment_of(ip_interface_find(client->nic, client->vport));
}

static int find_account(const struct ip_client *client, const struct command *command)
{
    const struct net_table *table = overlay_lock(&client->nic->overlay);
    const struct local_endpoint *endpoint = net_find_endpoint(table, command->request->endpoint);

    if (endpoint && client->caller->is_operator)
        memcpy(command->reply->ip.account,
               net_locate(net_find_network(table, endpoint->network), &endpoint->address)->account,
               LIMIT_NAME_SIZE);
    overlay_unlock(&client->nic->overlay);
    return 0;
}

/* Returns the largest IP packet that fits the link's interface once the packet is in a tunnel. */
static uint32_t find_mtu(const struct link *link)
{
    int mtu = link ? udp_find_interface(&link->socket, (char[IF_NAMESIZE]){0}) : -ENODEV;

    if (mtu < 0)
        return ETHERNET_MTU_BYTES;
    return min_u64(mtu - (int)vxlan_prefix_size(&link->socket.address.ip) - TUNNEL_TRAILER_BYTES,
                   IP_MAX_MTU_BYTES);
}

/* Fails if the current intent no longer has the interface's endpoint or uplink on this host. */
static int describe(const struct ip_attachment *attachment, struct reply *reply)
{
    const struct ip_interface *interface = &attachment->interface;
    const struct vport *vport = &interface->vport;
    struct overlay *overlay = &interface->nic->overlay;
    struct ip_description description = {.settings.mtu_bytes =
                                             find_mtu(interface->job.tenant->port->link)};
    description.settings.gso_segments = min_u64(
        UDP_MOST_SEGMENTS, UDP_LARGEST_BYTES / (VXLAN_FRAME_BYTES + description.settings.mtu_bytes +
                                                TUNNEL_TRAILER_BYTES));

    const struct net_table *table = overlay_lock(overlay);
    bool is_held = vport->network ? vport_is_held(vport, table)
                                  : net_find_uplink(table, interface->router) != NULL;

    if (is_held && vport->network) {
        struct net_interface own =
            net_interface_of(net_find_network(table, vport->network), &vport->address);

        description.settings.address = own.address;
        description.settings.router = own.router;
    }
    overlay_unlock(overlay);
    if (!is_held)
        return reason_set(&reply->reason, -EACCES, "the intent does not give this host that %s",
                          vport->network ? "endpoint" : "uplink");
    memcpy(description.account, vport->account, LIMIT_NAME_SIZE);
    memcpy(description.tenant, attachment->tenant->name, LIMIT_NAME_SIZE);
    reply->ip = description;
    return 0;
}

/*
 * Anybody can open the file of a namespace, and the privileged helper adds devices to attached
 * namespaces. So an endpoint's namespace must belong to the caller. An uplink's namespace is the
 * helper's own, which belongs to root whoever runs the helper.
 */
static int check_netns(const struct caller *caller, int fd, bool is_uplink, struct reason *reason)
{
    uid_t owner;

    if (!netns_is_namespace(fd))
        return reason_set(reason, -EINVAL, "that file is not a network namespace");
    if (netns_is_at(fd, NETNS_OWN_PATH))
        return reason_set(reason, -EINVAL, "that network namespace is the host's own");
    if (is_uplink || (caller->owner.uid == 0 && !caller->owner.container))
        return 0;
    if (!netns_find_owner(fd, &owner) || owner != caller->owner.uid)
        return reason_set(reason, -EPERM, "that network namespace belongs to another user");
    return 0;
}

/* IP traffic uses the first port that is on the tunnels' link. */
static struct port_tenant *choose_port(const struct ip_client *client)
{
    struct nic *nic = client->nic;
    uint32_t chosen = 0;

    overlay_lock(&nic->overlay);
    for (uint32_t i = nic->port_count; i--;)
        chosen = nic->ports[i].link == nic->overlay.link ? i : chosen;
    overlay_unlock(&nic->overlay);
    return &client->tenant->ports[chosen];
}

static void free_attachment(struct ip_attachment *attachment)
{
    struct ip_interface *interface = &attachment->interface;

    path_put(interface->path);
    event_queue_close(&interface->events);
    engine_close_waker(interface->nic->engine, attachment->wake_fd);
    segment_unmap(attachment->segment);
    if (attachment->netns_fd >= 0)
        close(attachment->netns_fd);
    free(attachment);
}

/* Adds to the reply's descriptors in the order of enum ip_fd. */
static int acquire_resources(struct ip_attachment *attachment, struct port_tenant *tenant,
                             const struct command *command)
{
    struct ip_interface *interface = &attachment->interface;
    struct engine *engine = interface->nic->engine;
    struct share_request range = {.size = align_up(sizeof(struct ip_page), getpagesize())};
    int error = segment_map(command->received->fds[0], &range, 0, &attachment->segment);

    if (error)
        return error;
    interface->page = (struct ip_page *)attachment->segment->base;
    ip_transmit_init(interface, tenant);
    kernel_meter_init(&attachment->meter, tenant);
    if ((attachment->netns_fd = fcntl(command->received->fds[1], F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    if ((attachment->wake_fd = engine_open_waker(engine)) < 0)
        return attachment->wake_fd;
    if ((error = command_pass_copy(command, engine->page_fd)) ||
        (error = command_pass_copy(command, attachment->wake_fd)) ||
        (error = event_queue_open(&interface->events, engine, command->sent)))
        return error;
    return tenant->port->link ? path_get(tenant, NULL, &interface->path) : 0;
}

struct link_call {
    struct ip_interface *interface;
    bool has_room;
};

static void link_interface(void *argument)
{
    struct link_call *call = argument;
    struct ip_interface *interface = call->interface;

    call->has_room = doorbell_poller_add(&interface->nic->engine->poller, &interface->doorbell);
    if (call->has_room)
        ip_interface_add(interface);
}

static void unlink_interface(void *argument)
{
    struct ip_interface *interface = argument;

    ip_interface_remove(interface);
    doorbell_poller_remove(&interface->nic->engine->poller, &interface->doorbell);
    event_cancel(&interface->events, &interface->event);
    ip_transmit_stop(interface);
    kernel_meter_close(&attachment_of(interface)->meter);
}

static int put_in_service(struct ip_interface *interface, struct reason *reason)
{
    struct nic *nic = interface->nic;
    struct link_call call = {.interface = interface};

    pthread_mutex_lock(&nic->ip_lock);

    bool is_taken = *interface->router ? ip_interface_find_uplink(nic, interface->router)
                                       : ip_interface_find(nic, &interface->vport);
    if (!is_taken)
        engine_call(nic->engine, link_interface, &call);
    pthread_mutex_unlock(&nic->ip_lock);
    if (is_taken)
        return -EEXIST;
    return call.has_room ? 0 : reason_set(reason, -ENOMEM, "the daemon has too many contexts");
}

/* `router` is empty for an endpoint. */
static int open_interface(struct ip_session *session, const struct ip_client *client,
                          const char *router, const struct command *command)
{
    if (session->attachment || !client->tenant || !client->nic->port_count ||
        command->received->count != 2 || !client->vport->network == !*router)
        return -EINVAL;

    struct ip_attachment *attachment = NULL;
    int error =
        check_netns(client->caller, command->received->fds[1], *router, &command->reply->reason);
    if (error || !(attachment = calloc(1, sizeof(*attachment))))
        return error ? error : -ENOMEM;

    struct ip_interface *interface = &attachment->interface;
    interface->nic = client->nic;
    interface->vport = *client->vport;
    strncpy(interface->router, router, sizeof(interface->router) - 1);
    interface->events.fd = attachment->wake_fd = attachment->netns_fd = -1;
    event_source_init(&interface->event, NO_HANDLE);
    arc4random_buf(&interface->conntrack.seed, sizeof(interface->conntrack.seed));
    arc4random_buf(&attachment->id, sizeof(attachment->id));
    attachment->id |= 1;
    attachment->tenant = client->tenant;
    if ((error = acquire_resources(attachment, choose_port(client), command)) ||
        (error = describe(attachment, command->reply)) ||
        (error = put_in_service(interface, &command->reply->reason))) {
        free_attachment(attachment);
        return error;
    }
    session->attachment = attachment;
    registry_mark_port_used(client->registry, client->tenant,
                            interface->job.tenant - client->tenant->ports);
    return 0;
}

/* Returns whether the interface has been closed. */
static bool close_interface(struct ip_session *session, bool spares_members)
{
    struct ip_attachment *attachment = session->attachment;
    struct nic *nic = attachment->interface.nic;

    pthread_mutex_lock(&nic->ip_lock);

    bool stays = spares_members && (attachment->members || attachment->has_new_member);
    attachment->has_new_member = false;
    if (!stays)
        engine_call(nic->engine, unlink_interface, &attachment->interface);
    pthread_mutex_unlock(&nic->ip_lock);
    if (!stays) {
        free_attachment(attachment);
        session->attachment = NULL;
    }
    return !stays;
}

static int pass_netns(struct ip_session *session, struct ip_attachment *attachment,
                      const struct command *command)
{
    int error = describe(attachment, command->reply);

    if (error || (error = command_pass_copy(command, attachment->netns_fd)) ||
        command->request->handle == IP_LOOK_UP)
        return error;
    attachment->members += session->entered_id != attachment->id;
    attachment->has_new_member = true;
    session->entered_id = attachment->id;
    return 0;
}

static void raise_detach(void *argument)
{
    struct ip_interface *interface = argument;

    event_raise(&interface->events, &interface->event, IP_EVENT_DETACH);
}

static int detach(const struct ip_client *client, struct ip_attachment *attachment,
                  const struct command *command)
{
    int error = check_netns(client->caller, attachment->netns_fd, false, &command->reply->reason);
    if (!error)
        engine_call(client->nic->engine, raise_detach, &attachment->interface);
    return error;
}

/* Executes a request about an interface that another session has opened. */
static int visit(struct ip_session *session, const struct ip_client *client,
                 const struct command *command)
{
    pthread_mutex_lock(&client->nic->ip_lock);

    struct ip_attachment *attachment = find_attachment(client);
    int error = !attachment                             ? -ENOENT
                : command->request->handle == IP_DETACH ? detach(client, attachment, command)
                                                        : pass_netns(session, attachment, command);
    pthread_mutex_unlock(&client->nic->ip_lock);
    return error;
}

int ip_session_execute(struct ip_session *session, const struct ip_client *client,
                       const struct command *command)
{
    const struct request *request = command->request;

    if (!memchr(request->endpoint, 0, LIMIT_NAME_SIZE))
        return -EINVAL;
    switch (request->handle) {
    case IP_FIND_ACCOUNT:
        return find_account(client, command);
    case IP_OPEN:
        return open_interface(session, client, "", command);
    case IP_OPEN_UPLINK:
        return client->caller->is_operator
                   ? open_interface(session, client, request->endpoint, command)
                   : reason_set(&command->reply->reason, -EPERM,
                                "only an operator attaches an uplink");
    case IP_DESCRIBE:
        return session->attachment ? describe(session->attachment, command->reply) : -EINVAL;
    case IP_RELEASE:
        return !session->attachment ? -EINVAL : close_interface(session, true) ? 0 : -EBUSY;
    case IP_LOOK_UP:
    case IP_ENTER:
    case IP_DETACH:
        return visit(session, client, command);
    default:
        return -EINVAL;
    }
}

void ip_session_close(struct ip_session *session, const struct ip_client *client)
{
    if (session->attachment)
        close_interface(session, false);
    if (!session->entered_id)
        return;
    pthread_mutex_lock(&client->nic->ip_lock);

    struct ip_attachment *attachment = find_attachment(client);
    if (attachment && attachment->id == session->entered_id)
        attachment->members--;
    pthread_mutex_unlock(&client->nic->ip_lock);
}
