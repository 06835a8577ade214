#include "host/daemon/datapath_session.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/ether.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/net/kernel_plan.h"
#include "host/net/nat_plan.h"
#include "host/report/json_reply.h"
#include "ipc/document.h"
#include "params/network.h"

/* Other hosts stop using this host's switch if its helper has been silent for this long. */
#define SWITCH_LEASE_NS (10 * SECOND)
/* A setup keeps the one helper busy for about 0.1 s, so an account gets them only at this pace. */
#define SETUP_INTERVAL_NS (500 * MILLISECOND)
#define SETUP_BURST 32
#define MAX_REPORT_BYTES MIB

struct attachment_id {
    char text[17];
};

static struct attachment_id id_of(const struct ip_attachment *attachment)
{
    struct attachment_id id;

    snprintf(id.text, sizeof(id.text), "%016jx", (uintmax_t)attachment->id);
    return id;
}

/*
 * Returns the endpoint with a configured tap device that follows `previous`, or the first such
 * endpoint for NULL. The caller holds `ip_lock`.
 */
static struct ip_attachment *next_endpoint(const struct nic *nic, struct ip_attachment *previous)
{
    struct ip_interface *interface = previous ? previous->interface.next_in_bucket : NULL;
    uint32_t bucket = previous ? previous->interface.vport.network % IP_INTERFACE_BUCKETS + 1 : 0;

    for (;; interface = interface->next_in_bucket) {
        while (!interface && bucket < IP_INTERFACE_BUCKETS)
            interface = nic->ip_interfaces[bucket++];
        if (!interface)
            return NULL;

        struct ip_attachment *attachment = container_of(interface, struct ip_attachment, interface);
        if (attachment->tap.index && interface->vport.network)
            return attachment;
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): `each` appears in a declaration.
#define for_each_endpoint(each, nic) \
    for (struct ip_attachment *each = NULL; ((each) = next_endpoint(nic, each));)
// NOLINTEND(bugprone-macro-parentheses)

static int open_helper(struct datapath_session *session, struct networks *networks,
                       const struct caller *caller, const struct command *command)
{
    struct reason *reason = &command->reply->reason;

    if (!caller->is_operator)
        return reason_set(reason, -EPERM, "only root and the daemon's owner may run the helper");
    if (session->switches || command->received->count != 1)
        return -EINVAL;

    int wake_fd = fcntl(command->received->fds[0], F_DUPFD_CLOEXEC, 0);
    if (wake_fd < 0 || !(session->switches = json_object())) {
        close(wake_fd);
        return -ENOMEM;
    }
    if (datapath_connect(&networks->datapath, wake_fd))
        return 0;
    close(wake_fd);
    json_decref(session->switches);
    session->switches = NULL;
    return reason_set(reason, -EEXIST, "this host has a helper already");
}

static int pass_netns(struct nic *nic, const struct command *command)
{
    int error = -ENOENT;

    pthread_mutex_lock(&nic->ip_lock);
    for_each_endpoint(each, nic)
    {
        if (strncmp(id_of(each).text, command->request->endpoint, LIMIT_NAME_SIZE) == 0)
            error = command_pass_copy(command, each->netns_fd);
    }
    pthread_mutex_unlock(&nic->ip_lock);
    return error;
}

/* Returns whether the setup counts at once. The caller holds `ip_lock`. */
static bool pace_setup(struct ip_attachment *attachment)
{
    struct port_account *account = attachment->meter.job.tenant->account;
    uint64_t now_ns = clock_now_ns(), burst_ns = SETUP_BURST * SETUP_INTERVAL_NS;

    if (attachment->setup_due_ns)
        return false;
    account->kernel_setup_ns = max_u64(account->kernel_setup_ns, now_ns) + SETUP_INTERVAL_NS;
    if (account->kernel_setup_ns > now_ns + burst_ns)
        attachment->setup_due_ns = account->kernel_setup_ns - burst_ns;
    return !attachment->setup_due_ns;
}

static int await_helper(struct networks *networks, struct ip_attachment *attachment,
                        const struct datapath_tap *tap)
{
    if (!attachment || !tap->index || tap->index > INT32_MAX || tap->mtu_bytes > IP_MAX_MTU_BYTES ||
        (attachment->tap.index && attachment->tap.index != tap->index))
        return -EINVAL;
    if (!attachment->interface.vport.network)
        return 0;
    pthread_mutex_lock(&networks->nic->ip_lock);

    bool is_due = pace_setup(attachment);
    attachment->tap = *tap;
    attachment->setups += is_due;
    if (is_due)
        attachment->planned_mtu_bytes = tap->mtu_bytes;
    pthread_mutex_unlock(&networks->nic->ip_lock);
    if (is_due) {
        datapath_notify(&networks->datapath);
        datapath_await(&networks->datapath);
    }
    return 0;
}

/* Changes the plan if a delayed setup has come due, or if an endpoint has been detached. */
static void follow_endpoints(struct datapath_session *session, struct networks *networks)
{
    uint32_t count = 0;
    bool is_changed = false;

    pthread_mutex_lock(&networks->nic->ip_lock);
    for_each_endpoint(each, networks->nic)
    {
        if (each->setup_due_ns && each->setup_due_ns <= clock_now_ns()) {
            each->setup_due_ns = 0;
            each->setups++;
            each->planned_mtu_bytes = each->tap.mtu_bytes;
            is_changed = true;
        }
        count += each->setups != 0;
    }
    pthread_mutex_unlock(&networks->nic->ip_lock);
    if (is_changed || count != session->endpoint_count)
        datapath_notify(&networks->datapath);
    session->endpoint_count = count;
}

static uint64_t parse_mac(const char *text)
{
    struct ether_addr address;
    uint64_t mac = 0;

    for (size_t i = 0; text && ether_aton_r(text, &address) && i < ETH_ALEN; i++)
        mac = mac << 8 | address.ether_addr_octet[i];
    return mac;
}

static void add_switch(json_t *switches, const union ibv_gid *host, uint64_t mac)
{
    if (mac)
        json_object_set_new(switches, ip_format(host).text,
                            json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", (uint8_t)(mac >> 40),
                                         (uint8_t)(mac >> 32), (uint8_t)(mac >> 24),
                                         (uint8_t)(mac >> 16), (uint8_t)(mac >> 8), (uint8_t)mac));
}

/* Announces this host's switch, and changes the plan if any switch has started or stopped. */
static void follow_switches(struct datapath_session *session, struct networks *networks,
                            uint64_t own)
{
    struct overlay *overlay = &networks->nic->overlay;
    const struct net_table *table = overlay_lock(overlay);
    json_t *switches = json_object();

    overlay->switch_until_ns = clock_now_ns() + SWITCH_LEASE_NS;
    overlay->switch_mac = own;
    if (table && own) {
        add_switch(switches, &table->host, own);
        for (uint32_t i = 0; i < table->peer_count; i++)
            add_switch(switches, &table->peers[i].address,
                       datapath_switch_of(overlay, &table->peers[i]));
    }
    overlay_unlock(overlay);
    if (switches && !json_equal(switches, session->switches)) {
        json_decref(session->switches);
        session->switches = json_incref(switches);
        datapath_notify(&networks->datapath);
    }
    json_decref(switches);
}

static const struct local_endpoint *find_local(const struct net_table *table,
                                               const struct vport *vport)
{
    for (uint32_t i = 0; vport_is_held(vport, table) && i < table->endpoint_count; i++) {
        const struct local_endpoint *local = &table->endpoints[i];

        if (local->network == vport->network && gid_equals(&local->address, &vport->address))
            return local;
    }
    return NULL;
}

static int add_endpoints(json_t *plan, const struct nic *nic, const json_t *switches)
{
    const struct net_table *table = nic->overlay.table;
    json_t *endpoints = json_object_get(plan, "endpoints");

    for_each_endpoint(each, nic)
    {
        const struct local_endpoint *local = find_local(table, &each->interface.vport);

        if (!endpoints || !local || !each->setups)
            continue;

        json_t *endpoint = json_pack(
            "{s:s, s:I, s:I, s:I}", "name", local->name, "tap", (json_int_t)each->tap.index, "mtu",
            (json_int_t)each->planned_mtu_bytes, "setups", (json_int_t)each->setups);
        if (json_object_set_new(endpoints, id_of(each).text, endpoint) ||
            kernel_plan_fill_endpoint(plan, endpoint, table, local, switches))
            return -ENOMEM;
    }
    return 0;
}

/* The caller holds `ip_lock`. Returns NULL if memory is short. */
static json_t *build_plan(struct nic *nic, const json_t *switches)
{
    json_t *plan = kernel_plan_create(overlay_lock(&nic->overlay));
    int error = add_endpoints(plan, nic, switches) || nat_plan_add(plan, nic->overlay.table);

    overlay_unlock(&nic->overlay);
    if (!error)
        return plan;
    json_decref(plan);
    return NULL;
}

/* Runs on the engine's thread, while the calling thread holds `ip_lock`. */
static void settle_meters(void *nic)
{
    for_each_endpoint(each, nic)
    {
        kernel_meter_charge(&each->meter, each->report.sent_bytes, each->report.sent_packets);
        each->report.granted_bps = kernel_meter_grant_bps(&each->meter);
    }
}

/* Charges what the endpoints have sent, and returns their rates. The caller holds `ip_lock`. */
static json_t *grant_rates(struct nic *nic, const json_t *sent)
{
    json_t *rates = json_object();

    if (!sent || !next_endpoint(nic, NULL))
        return rates;
    for_each_endpoint(each, nic)
    {
        const json_t *amounts = json_object_get(sent, id_of(each).text);

        each->report.sent_bytes = json_integer_value(json_array_get(amounts, 0));
        each->report.sent_packets = json_integer_value(json_array_get(amounts, 1));
    }
    engine_call(nic->engine, settle_meters, nic);
    for_each_endpoint(each, nic)
    {
        if (each->report.granted_bps)
            json_object_set_new(rates, id_of(each).text,
                                json_integer((json_int_t)each->report.granted_bps));
    }
    return rates;
}

static json_t *receive_report(const struct command *command)
{
    struct reason *reason = &command->reply->reason;
    size_t size;
    char *text = document_unpack(command->received->count == 1 ? command->received->fds[0] : -1,
                                 MAX_REPORT_BYTES, &size, reason);
    json_t *report = text ? intent_load(text, size, reason) : NULL;

    free(text);
    return report;
}

static int answer_report(struct datapath_session *session, struct networks *networks,
                         const struct command *command)
{
    struct nic *nic = networks->nic;
    json_t *report = receive_report(command);

    if (!report)
        return -EINVAL;

    uint64_t applied = json_integer_value(json_object_get(report, "generation"));
    const char *problem = json_string_value(json_object_get(report, "problem"));
    follow_switches(session, networks,
                    parse_mac(json_string_value(json_object_get(report, "mac"))));
    follow_endpoints(session, networks);

    /* The generation is read first, so the plan is at least that new. */
    uint64_t generation = datapath_record(&networks->datapath, applied, problem ? problem : "");
    pthread_mutex_lock(&nic->ip_lock);

    json_t *answer = json_pack("{s:I, s:o}", "generation", (json_int_t)generation, "rates",
                               grant_rates(nic, json_object_get(report, "sent")));
    bool has_failed = generation != applied &&
                      json_object_set_new(answer, "plan", build_plan(nic, session->switches));
    pthread_mutex_unlock(&nic->ip_lock);
    json_decref(report);
    if (!has_failed)
        return json_reply_attach(command, answer);
    json_decref(answer);
    return -ENOMEM;
}

int datapath_session_execute(struct datapath_session *session, struct networks *networks,
                             const struct caller *caller, struct ip_attachment *attachment,
                             const struct command *command)
{
    switch (command->request->handle) {
    case DATAPATH_OPEN:
        return open_helper(session, networks, caller, command);
    case DATAPATH_REPORT:
        return session->switches ? answer_report(session, networks, command) : -EINVAL;
    case DATAPATH_NETNS:
        return session->switches ? pass_netns(networks->nic, command) : -EINVAL;
    case DATAPATH_TAP_READY:
        return await_helper(networks, attachment, &command->request->tap);
    default:
        return -EINVAL;
    }
}

void datapath_session_close(struct datapath_session *session, struct networks *networks)
{
    if (!session->switches)
        return;
    networks->nic->overlay.switch_mac = 0;
    datapath_disconnect(&networks->datapath);
    json_decref(session->switches);
}
