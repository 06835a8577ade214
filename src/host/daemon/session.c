#include "host/daemon/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "host/nic/context.h"

struct session {
    struct registry *registry;
    int socket;
    uid_t uid;
    struct tenant *tenant;
    struct context *context;
};

static int describe_device(const struct session *session, const struct command *command)
{
    const struct engine *engine = session->registry->engine;

    if (command->request->handle >= engine->port_count)
        return -ENODEV;
    command->reply->device = engine->ports[command->request->handle].description;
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
        session->tenant->opened_ports |= UINT32_C(1) << port;
    }
    return error;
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

static int send_status(const struct session *session, struct reply *reply)
{
    const struct engine *engine = session->registry->engine;
    struct tenant_status *rows = registry_read(session->registry, session->uid, &reply->status);

    if (rows) {
        reply->status.daemon_pid = getpid();
        reply->status.port_count = engine->port_count;
    } else {
        reply->error = -ENOMEM;
    }

    int error = message_send(session->socket, reply, sizeof(*reply), NULL);
    for (uint32_t i = 0; !error && i < reply->status.port_count; i++) {
        const struct device_description *device = &engine->ports[i].description;
        struct port_status port;

        memset(&port, 0, sizeof(port));
        memcpy(port.device, device->name, sizeof(port.device));
        port.link_rate_bps = device->link_rate_bps;
        port.isolation = device->isolation;
        error = message_send(session->socket, &port, sizeof(port), NULL);
    }
    for (uint32_t i = 0; !error && i < reply->status.tenant_count; i++)
        error = message_send(session->socket, &rows[i], sizeof(rows[i]), NULL);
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
    while (serve_request(&session) == 0)
        continue;
    context_close(session.context);
    registry_leave(registry, session.tenant);
}
