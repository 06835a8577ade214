#include "host/cluster/networks.h"

#include <errno.h>
#include <stdlib.h>

#include "host/cluster/net_agent.h"
#include "host/net/slices.h"
#include "host/nic/control/overlay_update.h"
#include "host/policy/state_file.h"
#include "params/network.h"

/* The format versions of the copy on disk. */
#define WHOLE_FORMAT_VERSION 1
#define SLICE_FORMAT_VERSION 2

static struct net_table *build_table(const struct networks *networks, json_t *document,
                                     struct reason *reason)
{
    const struct nic *nic = networks->nic;
    union ibv_gid addresses[LIMIT_DEVICES];
    struct net_table *table = NULL;
    struct intent intent;

    for (uint32_t i = 0; i < nic->link_count; i++)
        addresses[i] = nic->links[i]->socket.address.ip;
    if (slice_compile(document, &intent, reason) == 0 &&
        !(table = net_table_build(&intent, addresses, nic->link_count)))
        reason_set(reason, -ENOMEM, "the daemon is out of memory");
    intent_free(&intent);
    return table;
}

/* Even after an error, the caller must install or abandon `update`. */
static int prepare_table(struct networks *networks, const struct net_table *table,
                         struct overlay_update *update, struct reason *reason)
{
    int error = overlay_update_prepare(networks->nic, table, networks->secret_path, update, reason);

    return error ? error : policy_check_intent(networks->policy, table, reason);
}

static void install_table(struct networks *networks, struct net_table *table,
                          struct overlay_update *update)
{
    overlay_update_install(networks->nic, update);
    policy_apply_intent(networks->policy, table);
    net_table_free(networks->table);
    networks->table = table;
    net_agent_wake(networks->agent);
    datapath_notify(&networks->datapath);
}

/* With a NULL `snapshot`, updates only the problem. */
static void publish_status(struct networks *networks, const struct intent_snapshot *snapshot,
                           struct piece_hash slice, const struct reason *problem)
{
    struct networks_status *running = &networks->running;

    pthread_mutex_lock(&networks->lock);

    json_t *old = snapshot ? running->snapshot.document : NULL;
    if (snapshot) {
        running->snapshot =
            (struct intent_snapshot){json_incref(snapshot->document), snapshot->revision};
        running->slice = slice;
        memcpy(running->host, networks->table->host_name, sizeof(running->host));
    }
    running->problem = *problem;
    pthread_mutex_unlock(&networks->lock);
    json_decref(old);
}

static int store_copy(const struct networks *networks, const struct intent_snapshot *snapshot,
                      struct reason *reason)
{
    if (!*networks->path)
        return 0;

    int version =
        slice_is_partial(snapshot->document) ? SLICE_FORMAT_VERSION : WHOLE_FORMAT_VERSION;
    json_t *copy = json_pack("{s:i, s:I, s:O}", "version", version, "revision",
                             (json_int_t)snapshot->revision, "intent", snapshot->document);
    char *contents = json_dumps(copy, JSON_COMPACT);
    int error = contents ? state_file_write(networks->path, contents, reason)
                         : reason_set(reason, -ENOMEM, "the daemon is out of memory");
    free(contents);
    json_decref(copy);
    return error;
}

int networks_replace(struct networks *networks, const struct intent_snapshot *snapshot,
                     struct reason *reason)
{
    struct net_table *table = build_table(networks, snapshot->document, reason);
    struct overlay_update update;

    if (!table)
        return -EINVAL;
    pthread_mutex_lock(&networks->table_lock);

    int error = prepare_table(networks, table, &update, reason);
    if (error || !snapshot->revision || (error = store_copy(networks, snapshot, reason))) {
        overlay_update_abandon(&update);
        net_table_free(table);
    } else {
        install_table(networks, table, &update);
        publish_status(networks, snapshot, (struct piece_hash){""}, &(struct reason){""});
    }
    pthread_mutex_unlock(&networks->table_lock);
    return error;
}

int networks_check(struct networks *networks, json_t *document, struct reason *reason)
{
    return networks_replace(networks, &(struct intent_snapshot){.document = document}, reason);
}

/*
 * Installs an intent even if a part cannot work here, and sets `problem` to the cause. Returns
 * false, installing nothing, if the intent does not compile.
 */
static bool install_best_effort(struct networks *networks, const struct intent_snapshot *snapshot,
                                struct piece_hash slice, struct reason *problem)
{
    struct net_table *table = build_table(networks, snapshot->document, problem);
    struct overlay_update update;

    if (!table)
        return false;
    if (prepare_table(networks, table, &update, problem))
        log_line("warning: %s", problem->text);
    else
        *problem->text = '\0';
    install_table(networks, table, &update);
    publish_status(networks, snapshot, slice, problem);
    return true;
}

bool networks_follow(struct networks *networks, const struct intent_snapshot *snapshot,
                     struct piece_hash slice)
{
    struct reason cause, problem;

    pthread_mutex_lock(&networks->table_lock);

    bool is_installed = install_best_effort(networks, snapshot, slice, &cause);
    if (!is_installed) {
        reason_set(&problem, 0, "cannot run revision %ju: %.300s", (uintmax_t)snapshot->revision,
                   cause.text);
        log_line("%s", problem.text);
        publish_status(networks, NULL, slice, &problem);
    } else {
        log_line_always("policy: revision %ju of the cluster's intent is in force",
                        (uintmax_t)snapshot->revision);
        if (store_copy(networks, snapshot, &cause))
            log_line("warning: cannot keep a copy of the intent in %.200s", networks->path);
    }
    pthread_mutex_unlock(&networks->table_lock);
    return is_installed;
}

static int restore_copy(const json_t *copy, void *networks, struct reason *reason)
{
    struct intent_snapshot snapshot = {json_object_get(copy, "intent"),
                                       json_integer_value(json_object_get(copy, "revision"))};

    intent_respell_stored(snapshot.document);
    return install_best_effort(networks, &snapshot, (struct piece_hash){""}, reason) ? 0 : -EINVAL;
}

int networks_start(struct networks *networks, struct nic *nic, struct policy *policy,
                   const char *secret_path, struct reason *reason)
{
    *networks = (struct networks){.nic = nic,
                                  .policy = policy,
                                  .secret_path = secret_path,
                                  .datapath = DATAPATH_INITIALIZER,
                                  .edit_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .table_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .running.snapshot.document = intent_blank()};
    if (*policy->state_path) {
        snprintf(networks->path, sizeof(networks->path), "%s.intent", policy->state_path);
        if (state_file_load(networks->path, SLICE_FORMAT_VERSION, restore_copy, networks, reason))
            return -EINVAL;
    }
    return net_agent_start(&networks->agent, networks->nic, &networks->datapath, reason);
}

void networks_stop(struct networks *networks)
{
    net_agent_stop(networks->agent);
    networks->agent = NULL;
    if (networks->table)
        install_table(networks, NULL, &(struct overlay_update){.socket.fd = -1});
    json_decref(networks->running.snapshot.document);
}

json_t *networks_list_addresses(const struct networks *networks)
{
    const struct nic *nic = networks->nic;
    json_t *addresses = json_array();

    for (uint32_t i = 0; i < nic->link_count; i++)
        json_array_append_new(addresses,
                              json_string(ip_format(&nic->links[i]->socket.address.ip).text));
    return addresses;
}

struct networks_status networks_read(struct networks *networks)
{
    pthread_mutex_lock(&networks->lock);

    struct networks_status running = networks->running;
    json_incref(running.snapshot.document);
    pthread_mutex_unlock(&networks->lock);
    return running;
}
