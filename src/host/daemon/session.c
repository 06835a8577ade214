/*
 * A session goes through four steps.
 *
 * 1. Identification. The socket's credentials give the caller's account, and the connection is
 * charged to that account before anything is read.
 *
 * 2. Handshake. The client sends a greeting with its protocol version and its PID namespace, which
 * fixes the caller's rights. The daemon replies with its own greeting, and with an admission or a
 * refusal.
 *
 * 3. Requests, one at a time, each with one reply. A command such as `fairverbs status` needs no
 * tenant. A verbs program joins a tenant, and then uses the connection for exactly one of these:
 *
 *     REQUEST_OPEN      a context on a software device; control verbs follow
 *     REQUEST_GATE      a gate, whose shared page is put under the port's governor
 *     REQUEST_OPEN_CM   an rdma_cm channel; host/cm takes over the socket and the thread
 *
 * Each request first waits for the account's budget of control verbs. A verb reserves its quotas
 * before it executes. The data path does not pass through the session.
 *
 * 4. Teardown. When the socket closes, for whatever reason, the session frees the client's objects
 * and leaves the tenant. A client that crashes therefore needs no special handling.
 */
#include "host/daemon/session.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/cluster/net_commands.h"
#include "host/cm/channel.h"
#include "host/daemon/capture.h"
#include "host/daemon/datapath_session.h"
#include "host/daemon/injection.h"
#include "host/daemon/inventory.h"
#include "host/daemon/ip_session.h"
#include "host/nic/control/context_verbs.h"
#include "host/nic/control/links.h"
#include "host/nic/link/tunnel.h"
#include "host/policy/bindings.h"
#include "host/policy/caller.h"
#include "host/report/rule_report.h"
#include "host/report/stats_snapshot.h"
#include "host/report/terms_report.h"
#include "host/usage/resources.h"
#include "params/marking.h"
#include "params/tenant_spec.h"
#include "sysfs/devices.h"

#define MAX_UNREAD_POLL_MS 1000

static const struct reason out_of_descriptors = {
    "the daemon is at its limit of open files; ask its operator to raise the limit"};
static const struct reason out_of_memory = {"the daemon is out of memory"};

struct session {
    struct daemon *daemon;
    int socket;
    bool uses_gate_protocol; /* A real port's gate, which may send only the pinned requests. */
    bool sent_descriptors;   /* The last reply had descriptors, which may be unread. */
    /* A container's namespace stays open, so that no later container gets the same id. */
    struct descriptors pid_namespace;
    struct caller caller;
    struct vport vport;
    struct session_usage usage;
    struct tenant *tenant;
    struct context *context;
    struct segment *gate_page; /* NULL if the connection has no gate. */
    struct governed_gate gate;
    struct capture capture;
    struct ip_session ip;
    struct datapath_session datapath;
    const struct device_description *cm_device; /* Set once the session is an rdma_cm channel. */
    struct cm_netns *cm_netns;
};

static struct terms terms_of(const struct session *session)
{
    return account_usage_read_terms(&session->daemon->host_usage, session->usage.account_usage);
}

static int describe_device(const struct session *session, const struct command *command)
{
    struct nic *nic = session->daemon->nic;
    struct device_description *device = &command->reply->device;
    struct terms terms = terms_of(session);

    if (command->request->handle >= nic->port_count ||
        (!session->context && !session->vport.network &&
         !ports_software_is_visible(&session->daemon->ports)))
        return -ENODEV;
    links_describe_device(&nic->ports[command->request->handle], device);
    vport_describe(&session->vport, device);
    device->traits.max_pd = stricter(device->traits.max_pd, terms.values[TERM_MAX_PD]);
    device->traits.max_qp = stricter(device->traits.max_qp, terms.values[TERM_MAX_QP]);
    device->traits.max_cq = stricter(device->traits.max_cq, terms.values[TERM_MAX_CQ]);
    device->traits.max_mr = stricter(device->traits.max_mr, terms.values[TERM_MAX_MR]);
    device->largest_region_bytes = terms.values[TERM_MAX_REGISTERED];
    command->reply->number =
        session->tenant && session->tenant->ports[command->request->handle].faults.port_is_down;
    return 0;
}

static int join(struct session *session, const struct request *request)
{
    if (session->tenant || !tenant_spec_is_valid(&request->join))
        return -EINVAL;
    /* Hide fv0 now if that is due, because the program may read sysfs before it lists devices. */
    ports_software_is_visible(&session->daemon->ports);
    session->tenant = registry_join(&session->daemon->registry, &session->caller, &request->join,
                                    request->type == REQUEST_START_RUN);
    return session->tenant ? 0 : -ENOMEM;
}

/*
 * Reserves the request's resources before executing it, so that two sessions cannot together exceed
 * a quota. Afterwards, records what the session really holds.
 */
static int execute_within_quotas(struct session *session, struct command *command)
{
    const struct nic *nic = session->daemon->nic;
    struct resources resources = resources_of(nic, session->context, command->request);
    int error = session_usage_reserve(&session->usage, &resources, &command->reply->reason);

    if (error)
        return error;
    error = session->context ? context_verbs_execute(command)
                             : context_verbs_open(&session->tenant->ports[session->usage.port],
                                                  &session->vport, command);
    session->context = command->context;
    resources = resources_of(nic, session->context, NULL);
    session_usage_record(&session->usage, &resources);
    return error;
}

static int open_device(struct session *session, struct command *command)
{
    uint32_t port = command->request->handle;

    if (!session->tenant || session->context || session->gate_page)
        return -EINVAL;
    if (port >= session->daemon->nic->port_count)
        return -ENODEV;
    if (vport_check(&session->vport, &session->daemon->nic->overlay, &command->reply->reason))
        return -EACCES;
    session->usage.port = port;

    int error = execute_within_quotas(session, command);
    if (!error)
        registry_mark_port_used(&session->daemon->registry, session->tenant, port);
    return error;
}

/* Applies the account's DSCP and SL markings to any address in the verb, and executes the verb. */
static int execute_verb(struct session *session, struct command *command)
{
    struct request marked = *command->request;
    struct ibv_ah_attr *path =
        marked.type == REQUEST_FIND_PATH ? &marked.path
        : marked.type == REQUEST_MODIFY_QP && (marked.modify_qp.mask & IBV_QP_AV)
            ? &marked.modify_qp.attributes.ah_attr
            : NULL;
    struct command verb = *command;

    if (path) {
        struct terms terms = terms_of(session);

        if (marking_apply(&terms, path, &command->reply->reason))
            return -EPERM;
    }
    verb.request = &marked;
    return execute_within_quotas(session, &verb);
}

/*
 * On a real device the library creates the objects, and reports their counts here. With
 * `is_already_held` the change has already happened, so it is recorded and cannot be refused.
 */
static int report_held(struct session *session, const struct quota_charge_request *request,
                       struct reason *reason)
{
    struct resources resources = session->usage.held;

    if (!session->gate_page || !session->gate.tenant->port->description.is_real)
        return -EINVAL;
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        resources.quotas[quota] =
            min_u64(request->amounts[quota], quota == QUOTA_CONTEXTS ? 1 : LIMIT_REGION_BYTES);
    if (!request->is_already_held)
        return session_usage_reserve(&session->usage, &resources, reason);
    session_usage_record(&session->usage, &resources);
    return 0;
}

static int open_gate(struct session *session, const struct command *command)
{
    struct daemon *daemon = session->daemon;
    struct share_request range = {.size = align_up(sizeof(struct gate_page), getpagesize())};
    struct segment *page;

    if (!session->tenant || session->context || session->gate_page || command->received->count != 1)
        return -EINVAL;

    int port = ports_get(&daemon->ports, &command->request->gate, &command->reply->reason);
    int error = port < 0 ? port : segment_map(command->received->fds[0], &range, 0, &page);
    if (error)
        return error;
    error = registry_add_gate(&daemon->registry, session->tenant, port, &session->gate,
                              (struct gate_page *)page->base, session->caller.pid);
    if (error) {
        segment_unmap(page);
        return error;
    }
    session->gate_page = page;
    session->usage.port = port;
    command->reply->number = daemon->ports.all[port].description.isolation;
    return 0;
}

static int open_cm(struct session *session, const struct command *command)
{
    struct nic *nic = session->daemon->nic;

    if (!session->tenant || session->context || session->gate_page)
        return -EINVAL;
    if (command->request->handle >= nic->port_count)
        return reason_set(&command->reply->reason, -ENODEV, DEVICE_NONE_TEXT);
    if (vport_check(&session->vport, &nic->overlay, &command->reply->reason))
        return -EACCES;

    struct cm_client client = {session->socket, session->caller.owner.uid, &session->vport,
                               &session->usage, command->received};
    int error = cm_netns_get(&session->cm_netns, &session->daemon->cm.namespaces, &client,
                             &command->reply->reason);
    if (!error)
        session->cm_device = &nic->ports[command->request->handle].description;
    return error;
}

static int request_epoch(const struct session *session)
{
    if (!session->gate_page)
        return -EINVAL;
    pthread_mutex_lock(&session->daemon->ports.governors.lock);
    gated_port_run_epoch(session->gate.tenant->port);
    pthread_mutex_unlock(&session->daemon->ports.governors.lock);
    return 0;
}

static void close_gate(struct session *session)
{
    if (!session->gate_page)
        return;
    pthread_mutex_lock(&session->daemon->ports.governors.lock);
    governed_gate_remove(&session->gate);
    pthread_mutex_unlock(&session->daemon->ports.governors.lock);
    segment_unmap(session->gate_page);
}

static int open_usage(struct session *session, struct reason *reason)
{
    struct daemon *daemon = session->daemon;
    struct resources resources = resources_of(daemon->nic, NULL, NULL);

    session->usage =
        (struct session_usage){.host_usage = &daemon->host_usage,
                               .account_usage = &session->caller.account->account_usage,
                               .account = session->caller.account->name,
                               .is_exempt = session->caller.is_operator};
    memcpy(session->vport.account, session->caller.account->name, LIMIT_NAME_SIZE);
    return session_usage_reserve(&session->usage, &resources, reason);
}

static void close_usage(struct session *session)
{
    session_usage_record(&session->usage, &(struct resources){0});
    registry_put_account(&session->daemon->registry, session->caller.account);
}

static int switch_account(struct session *session, const char *name, struct reason *reason)
{
    struct caller switched = session->caller;

    if (session->tenant || session->capture.segment || session->vport.network)
        return -EINVAL;

    int error = caller_switch_account(&switched, &session->daemon->registry, name, reason);
    if (error)
        return error;

    bool is_same_account = switched.account == session->caller.account;
    /* Keep the charge, or another connection could take the freed resources meanwhile. */
    if (is_same_account)
        registry_put_account(&session->daemon->registry, switched.account);
    else
        close_usage(session);
    session->caller = switched;
    session->usage.is_exempt = false;
    return is_same_account ? 0 : open_usage(session, reason);
}

static int attach_vport(struct session *session, const char *endpoint, struct reason *reason)
{
    if (session->tenant || !memchr(endpoint, 0, LIMIT_NAME_SIZE))
        return -EINVAL;
    if (caller_check_networks(&session->caller, reason))
        return -EACCES;
    if (!session->daemon->nic->port_count)
        return reason_set(reason, -ENODEV,
                          "endpoints are on software devices, and " DEVICE_NONE_TEXT);
    return tunnel_attach_vport(&session->vport, &session->daemon->nic->overlay, endpoint, reason);
}

static struct ip_client ip_client_of(const struct session *session)
{
    return (struct ip_client){session->daemon->nic, &session->daemon->registry, &session->caller,
                              &session->vport, session->tenant};
}

static int execute_ip_request(struct session *session, const struct command *command)
{
    struct ip_client client = ip_client_of(session);

    return ip_session_execute(&session->ip, &client, command);
}

static int execute(struct session *session, struct command *command)
{
    struct daemon *daemon = session->daemon;
    const struct request *request = command->request;
    const struct caller *caller = &session->caller;
    struct reply *reply = command->reply;

    switch (request->type) {
    case REQUEST_DESCRIBE_DEVICE:
        return describe_device(session, command);
    case REQUEST_JOIN:
    case REQUEST_START_RUN:
        return join(session, request);
    case REQUEST_OPEN:
        return open_device(session, command);
    case REQUEST_GATE:
        return open_gate(session, command);
    case REQUEST_CHARGE_QUOTAS:
        return report_held(session, &request->hold, &reply->reason);
    case REQUEST_FAULT:
        return injection_execute(daemon, caller, &request->fault, &reply->reason);
    case REQUEST_CAPTURE:
        return capture_open(&session->capture, daemon->nic, caller, command);
    case REQUEST_ASSUME_ACCOUNT:
        return switch_account(session, request->terms.account, &reply->reason);
    case REQUEST_SET_ACCOUNT:
        return policy_set_account(&daemon->policy, caller, request, reply);
    case REQUEST_SET_TENANT:
        return policy_set_tenant(&daemon->policy, caller, request, reply);
    case REQUEST_REMOVE_ACCOUNT:
        return policy_remove_account(&daemon->policy, caller, request, reply);
    case REQUEST_REMOVE_TENANT:
        return policy_remove_tenant(&daemon->policy, caller, request, reply);
    case REQUEST_QOS:
        return policy_qos(&daemon->policy, caller, request, reply);
    case REQUEST_ATTACH_VPORT:
        return attach_vport(session, request->endpoint, &reply->reason);
    case REQUEST_NETWORK:
        return caller_check_networks(caller, &reply->reason)
                   ? -EACCES
                   : net_command_execute(&daemon->networks, daemon->cluster, caller, command);
    case REQUEST_IP:
        return execute_ip_request(session, command);
    case REQUEST_DATAPATH:
        return datapath_session_execute(&session->datapath, &daemon->networks, caller,
                                        session->ip.attachment, command);
    case REQUEST_LIST_RULES:
        return rule_report_send(&daemon->registry, caller, command);
    case REQUEST_READ_TERMS:
        reply->terms = terms_of(session);
        return 0;
    case REQUEST_GOVERN:
        return request_epoch(session);
    case REQUEST_OPEN_CM:
        return open_cm(session, command);
    default:
        return session->context ? execute_verb(session, command) : -EINVAL;
    }
}

/* Returns the socket's error. The request's error goes into the reply. */
static int execute_and_reply(struct session *session, const struct request *request,
                             const struct descriptors *received, struct reply *reply)
{
    struct descriptors sent = {0};
    struct command command = {
        .context = session->context,
        .peer = {session->caller.pid, session->caller.is_operator},
        .request = request,
        .received = received,
        .reply = reply,
        .sent = &sent,
    };

    reply->error = execute(session, &command);

    int error = message_send(session->socket, reply, sizeof(*reply), reply->error ? NULL : &sent);
    session->sent_descriptors = !reply->error && sent.count;
    descriptors_close(&sent);
    return error;
}

static int send_status(const struct session *session, struct reply *reply)
{
    struct status status;

    reply->error = stats_snapshot_take(&session->daemon->registry, &session->caller, &status, NULL);
    reply->number = session->tenant ? session->tenant->id : 0;
    if (!reply->error)
        reply->status = status.header;

    int error = message_send(session->socket, reply, sizeof(*reply), NULL);
    if (!error && !reply->error)
        error = status_send(session->socket, &status);
    status_free(&status);
    return error;
}

static int send_terms(const struct session *session, const struct request *request,
                      struct reply *reply)
{
    struct terms_report report;

    reply->error = terms_report_build(&report, &session->daemon->registry, &session->caller,
                                      request, &reply->reason);
    reply->number = report.count;

    int error = message_send(session->socket, reply, sizeof(*reply), NULL);
    for (uint32_t i = 0; !error && i < report.count; i++)
        error = message_send(session->socket, &report.rows[i], sizeof(report.rows[i]), NULL);
    free(report.rows);
    return error;
}

static int send_objects(const struct session *session, const struct request *request,
                        struct reply *reply)
{
    struct inventory_row *rows = calloc(INVENTORY_MAX_ROWS, sizeof(*rows));

    reply->error =
        rows ? inventory_list(session->daemon, &session->caller, request, reply, rows) : -ENOMEM;

    int error = message_send(session->socket, reply, sizeof(*reply), NULL);
    if (!error && reply->number)
        error = message_send(session->socket, rows, reply->number * sizeof(*rows), NULL);
    free(rows);
    return error;
}

/*
 * Waits for a request, and then for the budget. The request stays in the socket meanwhile, so the
 * descriptors that it carries are not yet open in the daemon.
 */
static void await_request(struct session *session)
{
    struct pollfd request = {.fd = session->socket, .events = POLLIN};

    TEMP_FAILURE_RETRY(poll(&request, 1, -1));
    session_usage_await_budget(&session->usage, session->socket);
}

static bool has_unread_descriptors(struct session *session)
{
    int unread_bytes = 0;

    if (session->sent_descriptors)
        ioctl(session->socket, SIOCOUTQ, &unread_bytes);
    session->sent_descriptors = unread_bytes;
    return unread_bytes;
}

/*
 * The kernel counts descriptors that wait in a client's socket against the daemon's limit, even
 * after the daemon has closed its end. So the connection stays charged to its account until the
 * client has read or closed that socket. Neither raises an event, so this function polls.
 */
static void await_unread_descriptors(struct session *session, int stopping_fd)
{
    struct pollfd stopping = {.fd = stopping_fd, .events = POLLIN};

    for (int pause_ms = 1; has_unread_descriptors(session) && poll(&stopping, 1, pause_ms) == 0;)
        pause_ms = (int)min_u64(2 * (uint64_t)pause_ms, MAX_UNREAD_POLL_MS);
}

/* The requests whose layouts abi/gate_page.h pins. */
static bool is_gate_request(uint32_t type)
{
    return type == REQUEST_JOIN || type == REQUEST_GATE || type == REQUEST_GOVERN ||
           type == REQUEST_ASSUME_ACCOUNT || type == REQUEST_CHARGE_QUOTAS;
}

static int refuse_for_descriptors(const struct session *session, struct reply *reply)
{
    reply->error = -ENOMEM;
    reply->reason = out_of_descriptors;
    return message_send(session->socket, reply, sizeof(*reply), NULL);
}

static int serve_request(struct session *session)
{
    struct descriptors received;
    struct request request;
    struct reply reply;
    /*
     * An operator's commands are exempt, so that an operator can always inspect and raise a budget.
     */
    bool is_budgeted = !session->caller.is_operator || session->context || session->gate_page;
    if (is_budgeted)
        await_request(session);

    int error = message_receive(session->socket, &request, sizeof(request), &received);
    if (error && error != -EMFILE)
        return error;

    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), engine_ns = engine_called_ns();
    memset(&reply, 0, sizeof(reply));
    if (has_unread_descriptors(session) ||
        (session->uses_gate_protocol && !is_gate_request(request.type)))
        error = -EPROTO;
    else if (error)
        error = refuse_for_descriptors(session, &reply);
    else if (request.type == REQUEST_STATUS)
        error = send_status(session, &reply);
    else if (request.type == REQUEST_LIST_ACCOUNTS || request.type == REQUEST_LIST_TENANTS)
        error = send_terms(session, &request, &reply);
    else if (request.type == REQUEST_LIST_OBJECTS)
        error = send_objects(session, &request, &reply);
    else
        error = execute_and_reply(session, &request, &received, &reply);
    descriptors_close(&received);
    if (is_budgeted)
        session_usage_spend_budget(&session->usage,
                                   clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns,
                                   engine_called_ns() - engine_ns);
    return error;
}

/* Also answers a client of another version, so that the client can report the mismatch. */
static struct greeting answer_greeting(int socket, struct greeting theirs)
{
    struct greeting ours = theirs.magic == GATE_PROTOCOL_MAGIC
                               ? (struct greeting){GATE_PROTOCOL_MAGIC, GATE_PROTOCOL_VERSION}
                               : (struct greeting){PROTOCOL_MAGIC, PROTOCOL_VERSION};

    message_send(socket, &ours, sizeof(ours), NULL);
    return ours;
}

static void send_admission(int socket, int error, const struct reason *reason)
{
    struct reply admission;

    memset(&admission, 0, sizeof(admission));
    admission.error = error ? reason_set(&admission.reason, error, "%s", reason->text) : 0;
    message_send(socket, &admission, sizeof(admission), NULL);
}

void session_reject(int socket, int error, const struct reason *reason)
{
    struct greeting theirs = {0};

    shutdown(socket, SHUT_RD); /* Makes the receive below return at once. */
    message_receive(socket, &theirs, sizeof(theirs), NULL);
    answer_greeting(socket, theirs);
    send_admission(socket, error, reason);
}

/* Returns whether the client is admitted. */
static bool handshake(struct session *session, const struct credentials *credentials)
{
    struct descriptors *passed = &session->pid_namespace;
    struct greeting theirs = {0};
    int error = message_receive(session->socket, &theirs, sizeof(theirs), passed);

    if (error && error != -EMFILE)
        return false;

    struct greeting ours = answer_greeting(session->socket, theirs);
    if (theirs.magic != ours.magic || theirs.version != ours.version || passed->count > 1)
        return false;
    session->uses_gate_protocol = ours.magic == GATE_PROTOCOL_MAGIC;
    caller_set_rights(&session->caller, credentials, &session->daemon->registry,
                      passed->count ? passed->fds[0] : -1, session->uses_gate_protocol);
    session->usage.is_exempt = session->caller.is_operator;
    /*
     * Keep the passed file only if the file is a container's PID namespace. A client could pass its
     * own end of this socket, and the daemon would then never see the client disconnect.
     */
    if (passed->count &&
        (!session->caller.owner.container || !container_is_namespace(passed->fds[0])))
        descriptors_close(passed);
    if (!error)
        error = bindings_start_tenant(&session->daemon->registry, &session->caller);
    send_admission(session->socket, error ? -ENOMEM : 0,
                   error == -EMFILE ? &out_of_descriptors : &out_of_memory);
    return !error;
}

static void serve(struct session *session)
{
    struct daemon *daemon = session->daemon;

    while (!session->cm_device && serve_request(session) == 0)
        continue;
    if (session->cm_device)
        cm_channel_serve(&daemon->cm, session->socket, session->caller.owner,
                         &session->caller.account->cm_objects, session->cm_device, &session->vport,
                         session->cm_netns, session->tenant->ports);

    struct ip_client client = ip_client_of(session);
    ip_session_close(&session->ip, &client);
    datapath_session_close(&session->datapath, &daemon->networks);
    capture_close(&session->capture);
    close_gate(session);
    context_verbs_close(session->context);
    registry_leave(&daemon->registry, session->tenant);
}

void session_serve(struct daemon *daemon, int socket, sem_t *pending_accepts, int stopping_fd)
{
    struct session session = {.daemon = daemon, .socket = socket};
    struct credentials credentials;
    struct reason reason;
    int error = caller_identify(&session.caller, &credentials, &daemon->registry, socket, &reason);

    if (!error)
        error = open_usage(&session, &reason);
    sem_post(pending_accepts);
    if (error)
        session_reject(socket, error, &reason);
    else if (handshake(&session, &credentials))
        serve(&session);
    descriptors_close(&session.pid_namespace);
    if (has_unread_descriptors(&session)) {
        struct resources connection = resources_of(daemon->nic, NULL, NULL);

        session_usage_record(&session.usage, &connection);
        await_unread_descriptors(&session, stopping_fd);
    }
    if (session.caller.account)
        close_usage(&session);
}
