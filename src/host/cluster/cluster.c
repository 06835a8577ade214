#include "host/cluster/cluster.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"
#include "host/cluster/cluster_keys.h"
#include "host/cluster/etcd_reporter.h"
#include "host/cluster/intent_store.h"
#include "host/cluster/sensitivity.h"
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
    struct etcd *followers_etcd;

    pthread_mutex_t lock; /* Over the rest. */
    struct etcd *commands_etcd;
    struct intent_store store;
    struct edition offered; /* To this host. */
};

/* The caller holds the lock. An etcd with no intent is new or has lost it, so the host keeps its
 * own. */
static void offer(struct cluster *cluster)
{
    const struct edition *newest = &cluster->store.edition;

    if (!newest->revision || (newest->revision == cluster->offered.revision &&
                              newest->document == cluster->offered.document))
        return;
    json_decref(cluster->offered.document);
    cluster->offered = (struct edition){json_incref(newest->document), newest->revision};
    networks_follow(cluster->networks, newest);
    etcd_reporter_wake(&cluster->reporter);
}

static int catch_up(struct cluster *cluster, struct etcd *etcd, struct reason *reason)
{
    int error = intent_store_read(&cluster->store, etcd, reason);

    if (!error)
        offer(cluster);
    return error;
}

static void heed_sensitive(struct cluster *cluster, const json_t *answer)
{
    json_t *announcements = json_array(), *pair;
    size_t i;

    json_array_foreach (json_object_get(answer, "kvs"), i, pair) {
        if (etcd_number(pair, "lease") != cluster->reporter.lease)
            json_array_append_new(announcements, etcd_value_of(pair));
    }
    sensitivity_heed(cluster->ports, announcements);
    json_decref(announcements);
}

/* Returns the revision from which on changes may have been missed, or zero with the cause. */
static uint64_t synchronise(struct cluster *cluster, struct reason *reason)
{
    json_t *answer = etcd_call(cluster->followers_etcd, "kv/range",
                               etcd_folder(cluster->prefix, KEYS_SENSITIVE), reason);
    uint64_t revision = etcd_revision_of(answer);

    heed_sensitive(cluster, answer);
    json_decref(answer);
    pthread_mutex_lock(&cluster->lock);
    if (revision && catch_up(cluster, cluster->followers_etcd, reason))
        revision = 0;
    pthread_mutex_unlock(&cluster->lock);
    return revision;
}

static void *follow(void *argument)
{
    struct cluster *cluster = argument;
    bool was_lost = false;

    while (!cluster->is_stopping) {
        struct reason reason = {"etcd has given no revision"};
        uint64_t revision = synchronise(cluster, &reason), start_ns = clock_now_ns();

        if (!revision && !was_lost && !cluster->is_stopping)
            log_line("%.300s; the running intent stays", reason.text);
        if (revision && was_lost)
            log_line("following etcd again");
        was_lost = !revision;
        if (revision && etcd_await_change(cluster->followers_etcd,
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
    if (!(cluster->commands_etcd = etcd_open(&options, reason)) ||
        !(cluster->followers_etcd = etcd_open(&options, reason)) ||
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
    etcd_close(cluster->followers_etcd);
    etcd_close(cluster->commands_etcd);
    intent_store_clear(&cluster->store);
    json_decref(cluster->offered.document);
    free(cluster);
}

int cluster_read(struct cluster *cluster, struct edition *edition, struct reason *reason)
{
    pthread_mutex_lock(&cluster->lock);

    int error = catch_up(cluster, cluster->commands_etcd, reason);
    if (!error) {
        *edition = cluster->store.edition;
        edition->document = edition->revision ? json_incref(edition->document)
                                              : networks_read(cluster->networks).edition.document;
    }
    pthread_mutex_unlock(&cluster->lock);
    return error;
}

int cluster_write(struct cluster *cluster, uint64_t base_revision, json_t *document,
                  uint64_t *revision, struct reason *reason)
{
    pthread_mutex_lock(&cluster->lock);

    int error = intent_store_write(&cluster->store, cluster->commands_etcd, base_revision, document,
                                   reason);
    *revision = cluster->store.edition.revision;
    offer(cluster);
    pthread_mutex_unlock(&cluster->lock);
    return error;
}

/* A row for each daemon that reports, and for each host of the intent that has none. */
static json_t *list_hosts(const json_t *answer, const json_t *document)
{
    json_t *rows = json_array(), *silent = json_copy(json_object_get(document, "hosts")), *each;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(answer, "kvs"), i, each) {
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
    struct edition edition;

    if (!cluster) {
        reason_set(reason, 0, "the daemon is in no cluster; start it with --etcd");
        return NULL;
    }
    if (cluster_read(cluster, &edition, reason))
        return NULL;
    pthread_mutex_lock(&cluster->lock);

    json_t *answer = etcd_call(cluster->commands_etcd, "kv/range",
                               etcd_folder(cluster->prefix, KEYS_HOSTS), reason);
    pthread_mutex_unlock(&cluster->lock);

    json_t *description = answer ? json_pack("{s:I, s:o}", "revision", (json_int_t)edition.revision,
                                             "hosts", list_hosts(answer, edition.document))
                                 : NULL;
    json_decref(answer);
    json_decref(edition.document);
    return description;
}
