/*
 * The follower thread is level-triggered. It repeats three steps:
 *
 *     1. Read the other hosts' sensitive GIDs, and note the revision of that response.
 *     2. Read the intent's manifest and any new pieces, and run the intent if it has changed.
 *     3. Watch the live/ keys from the noted revision, until any event or a timeout.
 *
 * The contents of an event are never used. A first start, a lost event, a compaction and a
 * reconnection are therefore all the same case. The watch starts from the revision of the first
 * read, so a change during step 2 ends step 3 at once.
 *
 * While etcd is unreachable, the host keeps running its intent, and the follower retries after a
 * random delay. A session that reads or writes the intent performs step 2 itself, on a second
 * connection, so `fairverbs net apply` does not wait for the follower.
 */
#include "host/cluster/cluster.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os/thread.h"
#include "host/cluster/cluster_keys.h"
#include "host/cluster/etcd_reporter.h"
#include "host/cluster/intent_store.h"
#include "host/cluster/sensitive_ports.h"
#include "host/etcd/keys.h"

#define RETRY_NS (250 * MILLISECOND)

struct cluster {
    struct networks *networks;
    struct ports *ports;
    const char *prefix;
    atomic_bool is_stopping;
    struct etcd_reporter reporter;
    pthread_t follower;
    bool has_follower;
    struct etcd *watch_etcd; /* Only the follower uses this connection. */

    pthread_mutex_t lock; /* Protects the members below. */
    struct etcd *command_etcd;
    struct intent_store store;
    struct intent_snapshot applied; /* The last intent that was passed to networks_follow(). */
};

/*
 * Runs the store's intent if it is new. The caller holds the lock. If etcd has no intent, etcd is
 * new or has lost its data, so the host keeps the intent that it has.
 */
static void apply_newest(struct cluster *cluster)
{
    const struct intent_snapshot *newest = &cluster->store.snapshot;

    if (!newest->revision || (newest->revision == cluster->applied.revision &&
                              newest->document == cluster->applied.document))
        return;
    json_decref(cluster->applied.document);
    cluster->applied = (struct intent_snapshot){json_incref(newest->document), newest->revision};
    networks_follow(cluster->networks, newest);
    etcd_reporter_wake(&cluster->reporter);
}

static int catch_up(struct cluster *cluster, struct etcd *etcd, struct reason *reason)
{
    int error = intent_store_read(&cluster->store, etcd, reason);

    if (!error)
        apply_newest(cluster);
    return error;
}

/* This host's own announcement is recognised by its lease, and skipped. */
static void apply_remote_gids(struct cluster *cluster, const json_t *response)
{
    json_t *announcements = json_array(), *pair;
    size_t i;

    json_array_foreach (json_object_get(response, "kvs"), i, pair) {
        if (etcd_number(pair, "lease") != cluster->reporter.lease)
            json_array_append_new(announcements, etcd_value_of(pair));
    }
    sensitive_ports_set_remote(cluster->ports, announcements);
    json_decref(announcements);
}

/* Steps 1 and 2. Returns the revision to watch from, or zero with the cause. */
static uint64_t synchronise(struct cluster *cluster, struct reason *reason)
{
    json_t *response = etcd_call(cluster->watch_etcd, "kv/range",
                                 etcd_folder(cluster->prefix, KEYS_SENSITIVE), reason);
    uint64_t revision = etcd_revision_of(response);

    apply_remote_gids(cluster, response);
    json_decref(response);
    pthread_mutex_lock(&cluster->lock);
    if (revision && catch_up(cluster, cluster->watch_etcd, reason))
        revision = 0;
    pthread_mutex_unlock(&cluster->lock);
    return revision;
}

static void *follow(void *argument)
{
    struct cluster *cluster = argument;
    bool was_unreachable = false;

    while (!cluster->is_stopping) {
        struct reason reason = {"etcd has given no revision"};
        uint64_t revision = synchronise(cluster, &reason), start_ns = clock_now_ns();

        if (!revision && !was_unreachable && !cluster->is_stopping)
            log_line("%.300s; the running intent stays", reason.text);
        if (revision && was_unreachable)
            log_line("following etcd again");
        was_unreachable = !revision;
        if (revision && etcd_await_change(cluster->watch_etcd,
                                          etcd_folder(cluster->prefix, KEYS_WATCHED), revision))
            continue;
        if (!cluster->is_stopping && clock_now_ns() - start_ns < RETRY_NS)
            clock_sleep(RETRY_NS + arc4random_uniform(RETRY_NS));
    }
    return NULL;
}

int cluster_join(struct cluster **joined, const struct cluster_settings *settings,
                 struct networks *networks, struct ports *ports, struct reason *reason)
{
    *joined = NULL;
    if (!*settings->members)
        return 0;

    struct cluster *cluster = *joined = malloc(sizeof(*cluster));
    if (!cluster)
        return reason_set(reason, -ENOMEM, "out of memory");
    *cluster = (struct cluster){.networks = networks,
                                .ports = ports,
                                .prefix = settings->prefix,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .store.prefix = settings->prefix};

    struct etcd_options options = {settings->members,          settings->authority_path,
                                   settings->certificate_path, settings->key_path,
                                   settings->credentials_path, &cluster->is_stopping};
    if (!(cluster->command_etcd = etcd_open(&options, reason)) ||
        !(cluster->watch_etcd = etcd_open(&options, reason)) ||
        etcd_reporter_start(&cluster->reporter, networks, ports, settings->prefix, &options,
                            reason))
        return -ENOMEM;

    int error = thread_start_quiet(&cluster->follower, "follower", follow, cluster);
    cluster->has_follower = !error;
    return error ? reason_set(reason, error, "cannot follow etcd: %s", strerror(-error)) : 0;
}

void cluster_leave(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster->is_stopping = true;
    if (cluster->has_follower)
        pthread_join(cluster->follower, NULL);
    etcd_reporter_stop(&cluster->reporter);
    etcd_close(cluster->watch_etcd);
    etcd_close(cluster->command_etcd);
    intent_store_clear(&cluster->store);
    json_decref(cluster->applied.document);
    free(cluster);
}

int cluster_read(struct cluster *cluster, struct intent_snapshot *snapshot, struct reason *reason)
{
    pthread_mutex_lock(&cluster->lock);

    int error = catch_up(cluster, cluster->command_etcd, reason);
    if (!error) {
        *snapshot = cluster->store.snapshot;
        snapshot->document = snapshot->revision
                                 ? json_incref(snapshot->document)
                                 : networks_read(cluster->networks).snapshot.document;
    }
    pthread_mutex_unlock(&cluster->lock);
    return error;
}

int cluster_write(struct cluster *cluster, uint64_t base_revision, json_t *document,
                  uint64_t *revision, struct reason *reason)
{
    pthread_mutex_lock(&cluster->lock);

    int error =
        intent_store_write(&cluster->store, cluster->command_etcd, base_revision, document, reason);
    *revision = cluster->store.snapshot.revision;
    apply_newest(cluster);
    pthread_mutex_unlock(&cluster->lock);
    return error;
}

/* Returns a row for each daemon that reports, and for each host of the intent that does not. */
static json_t *list_hosts(const json_t *response, const json_t *document)
{
    json_t *rows = json_array(), *silent = json_copy(json_object_get(document, "hosts")), *each;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(response, "kvs"), i, each) {
        json_t *report = etcd_value_of(each);

        if ((name = json_string_value(json_object_get(report, "host"))))
            json_object_del(silent, name);
        json_object_del(report, "version");
        json_array_append_new(rows, report);
    }
    json_object_foreach (silent, name, each)
        json_array_append_new(rows, json_pack("{s:s, s:O, s:n, s:n}", "host", name, "address", each,
                                              "revision", "problem"));
    json_decref(silent);
    return rows;
}

json_t *cluster_describe(struct cluster *cluster, struct reason *reason)
{
    struct intent_snapshot snapshot;

    if (!cluster) {
        reason_set(reason, 0, "the daemon is in no cluster; start it with --etcd");
        return NULL;
    }
    if (cluster_read(cluster, &snapshot, reason))
        return NULL;
    pthread_mutex_lock(&cluster->lock);

    json_t *response = etcd_call(cluster->command_etcd, "kv/range",
                                 etcd_folder(cluster->prefix, KEYS_HOSTS), reason);
    pthread_mutex_unlock(&cluster->lock);

    json_t *description = response
                              ? json_pack("{s:I, s:o}", "revision", (json_int_t)snapshot.revision,
                                          "hosts", list_hosts(response, snapshot.document))
                              : NULL;
    json_decref(response);
    json_decref(snapshot.document);
    return description;
}
