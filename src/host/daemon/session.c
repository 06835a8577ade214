#include "host/daemon/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "host/daemon/capture.h"
#include "host/daemon/cm_channel.h"
#include "host/daemon/roll_call.h"
#include "host/nic/context.h"
#include "host/nic/links.h"
#include "host/nic/segment.h"

struct session {
    struct registry *registry;
    int socket;
    uid_t uid;
    struct tenant *tenant;
    struct context *context;
    struct segment *gate_page; /* NULL if the connection has no gate. */
    struct gate gate;
    struct capture capture;
    const struct device_description *cm_device; /* Set once it is an rdma_cm channel. */
};

static int describe_device(const struct session *session, const struct command *command)
{
    struct engine *engine = session->registry->engine;

    if (command->request->handle >= engine->port_count)
        return -ENODEV;
    links_describe_device(&engine->ports[command->request->handle], &command->reply->device);
    return 0;
}

static int join(struct session *session, const struct command *command)
{
    if (session->tenant || !tenant_spec_is_valid(&command->request->join))
        return -EINVAL;
    session->tenant = registry_join(session->registry, session->uid, &command->request->join);
    return session->tenant ? 0 : -ENOMEM;
}

static int open_device(struct session *session, struct command *command)
{
    uint32_t port = command->request->handle;

    if (!session->tenant || session->context)
        return -EINVAL;
    if (port >= session->registry->engine->port_count)
        return -ENODEV;

    int error = context_open(&session->tenant->ports[port], command);
    if (!error) {
        session->context = command->context;
        command->reply->number = registry_note_open(session->registry, session->tenant, port);
    }
    return error;
}

static int open_gate(struct session *session, const struct command *command)
{
    struct registry *registry = session->registry;
    struct share_request range = {.size = align_up(sizeof(struct gate_page), getpagesize())};
    struct segment *page;

    if (!session->tenant || session->gate_page || command->received->count != 1)
        return -EINVAL;

    int port = ports_get(&registry->ports, &command->request->gate, &command->reply->reason);
    int error = port < 0 ? port : segment_map(command->received->fds[0], &range, &page);
    if (error)
        return error;
    error = registry_add_gate(registry, session->tenant, port, &session->gate,
                              (struct gate_page *)page->base);
    if (error) {
        segment_unmap(page);
        return error;
    }
    session->gate_page = page;
    command->reply->number = registry->ports.all[port].description.isolation;
    return 0;
}

static int open_cm(struct session *session, const struct command *command)
{
    const struct engine *engine = session->registry->engine;

    if (!session->tenant || session->context || session->gate_page)
        return -EINVAL;
    if (command->request->handle >= engine->port_count)
        return -ENODEV;
    session->cm_device = &engine->ports[command->request->handle].description;
    return 0;
}

static void run_epoch(void *port)
{
    gated_port_govern(port);
}

static int govern(const struct session *session)
{
    if (!session->gate_page)
        return -EINVAL;
    engine_call(session->registry->engine, run_epoch, session->gate.tenant->port);
    return 0;
}

static void unlink_gate(void *gate)
{
    gate_remove(gate);
}

static void close_gate(struct session *session)
{
    if (session->gate_page)
        engine_call(session->registry->engine, unlink_gate, &session->gate);
    segment_unmap(session->gate_page);
}

static int execute(struct session *session, struct command *command)
{
    switch (command->request->type) {
    case REQUEST_DESCRIBE_DEVICE:
        return describe_device(session, command);
    case REQUEST_JOIN:
        return join(session, command);
    case REQUEST_OPEN:
        return open_device(session, command);
    case REQUEST_GATE:
        return open_gate(session, command);
    case REQUEST_FAULT:
        return registry_inject(session->registry, session->uid, &command->request->fault,
                               &command->reply->reason);
    case REQUEST_CAPTURE:
        return capture_open(&session->capture, session->registry, session->uid, command);
    case REQUEST_GOVERN:
        return govern(session);
    case REQUEST_OPEN_CM:
        return open_cm(session, command);
    default:
        return session->context ? context_execute(command) : -EINVAL;
    }
}

/* Returns the socket's error, not the request's. */
static int answer(struct session *session, const struct request *request,
                  const struct descriptors *received, struct reply *reply)
{
    struct descriptors sent = {0};
    struct command command = {
        .context = session->context,
        .request = request,
        .received = received,
        .reply = reply,
        .sent = &sent,
    };

    reply->error = execute(session, &command);

    int error = message_send(session->socket, reply, sizeof(*reply), reply->error ? NULL : &sent);
    descriptors_close(&sent);
    return error;
}

static int send_links(const struct session *session)
{
    struct link_status links[LIMIT_DEVICES];

    links_report(session->registry->engine, links);
    return message_send(session->socket, links, sizeof(links), NULL);
}

static int send_status(const struct session *session, struct reply *reply)
{
    const struct gated_port *ports = session->registry->ports.all;
    struct tenant_counters totals[LIMIT_DEVICES];
    struct tenant_status *rows =
        roll_call_take(session->registry, session->uid, &reply->status, totals);

    reply->number = session->tenant ? session->tenant->id : 0;
    if (rows)
        reply->status.daemon_pid = getpid();
    else
        reply->error = -ENOMEM;

    int error = message_send(session->socket, reply, sizeof(*reply), NULL);
    for (uint32_t i = 0; !error && i < reply->status.port_count; i++)
        error =
            message_send(session->socket, &ports[i].description, sizeof(struct port_status), NULL);
    for (uint32_t i = 0; !error && i < reply->status.tenant_count; i++)
        error = message_send(session->socket, &rows[i], sizeof(rows[i]), NULL);
    if (!error && rows)
        error = message_send(session->socket, totals, sizeof(totals), NULL);
    if (!error && rows)
        error = send_links(session);
    free(rows);
    return error;
}

static int serve_request(struct session *session)
{
    struct descriptors received;
    struct request request;
    struct reply reply;
    int error = message_receive(session->socket, &request, sizeof(request), &received);

    if (error)
        return error;
    memset(&reply, 0, sizeof(reply));
    error = request.type == REQUEST_STATUS ? send_status(session, &reply)
                                           : answer(session, &request, &received, &reply);
    descriptors_close(&received);
    return error;
}

/* A client of another version gets our greeting too, so that it can say what is wrong. */
static bool greet(struct session *session)
{
    struct greeting ours = {.magic = PROTOCOL_MAGIC, .version = PROTOCOL_VERSION};
    struct greeting theirs;
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(session->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
        message_receive(session->socket, &theirs, sizeof(theirs), NULL) ||
        message_send(session->socket, &ours, sizeof(ours), NULL))
        return false;
    session->uid = peer.uid;
    return theirs.magic == ours.magic && theirs.version == ours.version;
}

void session_serve(struct registry *registry, int socket)
{
    struct session session = {.registry = registry, .socket = socket};

    if (!greet(&session))
        return;
    while (!session.cm_device && serve_request(&session) == 0)
        continue;
    if (session.cm_device)
        cm_channel_serve(&registry->cm, socket, session.uid, session.cm_device);
    capture_close(&session.capture);
    close_gate(&session);
    context_close(session.context);
    registry_leave(registry, session.tenant);
}
