/*
 * The follower thread is level-triggered. It repeats three steps:
 *
 *     1. Read the other hosts' sensitive GIDs.
 *     2. Look this host up in the newest slices. If its slice has changed, read the new pieces and
 *        run the slice.
 *     3. Watch the sensitive GIDs and the keys that wake this host, until any event or a timeout.
 *
 * The contents of an event are never used. A first start, a lost event, a compaction and a
 * reconnection are therefore all the same case. Each watch starts from the revision at which its
 * step read, so a change in between ends step 3 at once. A change that leaves this host's slice as
 * it is does not wake the host.
 *
 * If the intent's writer stored no slices, the host watches the manifest and runs the whole intent.
 *
 * While etcd is unreachable, the host keeps running its intent, and the follower retries after a
 * random delay. A session that reads or writes the whole intent performs step 2 itself, on a second
 * connection, so `fairverbs net apply` does not wait for the follower.
 */
#include "host/cluster/cluster.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os/thread.h"
#include "host/cluster/cluster_keys.h"
#include "host/cluster/cluster_status.h"
#include "host/cluster/etcd_reporter.h"
#include "host/cluster/intent_store.h"
#include "host/cluster/sensitive_ports.h"
#include "host/cluster/slice_store.h"
#include "host/etcd/keys.h"

#define RETRY_NS (250 * MILLISECOND)
/* etcd scans its history for a watch that starts in the past, so step 1 is repeated this often. */
#define MAX_GIDS_AGE_NS (10 * SECOND)
/* How long the whole intent stays in memory after the last command that needed it. */
#define WHOLE_KEPT_NS (60 * SECOND)

struct cluster {
    struct networks *networks;
    struct ports *ports;
    const char *prefix;
    json_t *addresses; /* This daemon's. */
    atomic_bool is_stopping;
    atomic_bool is_unreachable; /* The last attempt to read this host's slice has failed. */
    struct etcd_reporter reporter;
    pthread_t follower;
    bool has_follower;
    struct etcd *watch_etcd; /* Only the follower uses this connection. */

    /*
     * Protects the members up to the next lock, and is taken first. The follower needs it only to
     * run a whole intent, so a command on a large intent does not delay a new slice.
     */
    pthread_mutex_t whole_lock;
    struct etcd *command_etcd;
    struct intent_store store;
    uint64_t whole_used_ns;

    pthread_mutex_t follow_lock; /* Protects the members below, and orders the intents that run. */
    /* The newest commit that this host has examined: its revision, and its root or its document. */
    uint64_t seen_revision;
    json_t *seen;
    struct piece_hash offered; /* The last slice passed to networks_follow(), or empty. */
    bool runs_offered;
    json_t *slice_texts; /* The pieces of that slice. */
};

/* What the follower has read, and therefore what it watches. */
struct follower_state {
    uint64_t gids_revision, gids_read_ns;
    uint64_t intent_revision;
    bool has_slices;
};

/* The caller of this function and the next two holds the follow lock. */
static bool has_seen(const struct cluster *cluster, uint64_t revision, const json_t *value)
{
    return revision == cluster->seen_revision &&
           (value == cluster->seen || json_equal(value, cluster->seen));
}

static void set_seen(struct cluster *cluster, uint64_t revision, json_t *value)
{
    json_decref(cluster->seen);
    cluster->seen = json_incref(value);
    cluster->seen_revision = revision;
}

static void offer(struct cluster *cluster, const struct intent_snapshot *snapshot,
                  struct piece_hash slice)
{
    cluster->offered = slice;
    cluster->runs_offered = networks_follow(cluster->networks, snapshot, slice);
    etcd_reporter_wake(&cluster->reporter);
}

/* Runs this host's slice if it has changed. The caller holds the follow lock. */
static int follow_slice(struct cluster *cluster, const struct slice_head *head,
                        struct reason *reason)
{
    json_t *directory = slice_store_read_directory(head, cluster->addresses, reason);

    if (!directory)
        return -EIO;

    struct piece_hash slice = slice_store_identify(head, directory, cluster->addresses);
    bool is_new = !*slice.digits || strcmp(slice.digits, cluster->offered.digits) != 0;
    json_t *document = is_new ? slice_store_read(head, directory, cluster->addresses,
                                                 &cluster->slice_texts, reason)
                              : NULL;
    json_decref(directory);
    if (is_new && !document)
        return -EIO;
    if (is_new)
        offer(cluster, &(struct intent_snapshot){document, head->revision}, slice);
    set_seen(cluster, head->revision, head->root);
    json_decref(document);
    return 0;
}

/* Step 2, if etcd has slices. Sets the state's members that concern the intent. */
static int catch_up(struct cluster *cluster, struct etcd *etcd, struct follower_state *state,
                    struct reason *reason)
{
    struct slice_head head;

    pthread_mutex_lock(&cluster->follow_lock);

    int error = slice_store_read_head(cluster->prefix, etcd, &head, reason);
    if (head.root && !has_seen(cluster, head.revision, head.root))
        error = follow_slice(cluster, &head, reason);
    cluster->is_unreachable = error;
    pthread_mutex_unlock(&cluster->follow_lock);
    state->intent_revision = head.source.revision;
    state->has_slices = head.root;
    json_decref(head.root);
    return error;
}

/*
 * Runs the store's intent if it is new. The caller holds both locks. If etcd has no intent, etcd is
 * new or has lost its data, so the host keeps the intent that it has.
 */
static void follow_whole(struct cluster *cluster)
{
    const struct intent_snapshot *whole = &cluster->store.snapshot;

    if (whole->revision && !has_seen(cluster, whole->revision, whole->document))
        offer(cluster, whole, (struct piece_hash){""});
    set_seen(cluster, whole->revision, whole->document);
}

/* The caller holds the whole lock. */
static int read_whole(struct cluster *cluster, struct etcd *etcd, struct reason *reason)
{
    cluster->whole_used_ns = clock_now_ns();
    return intent_store_read(&cluster->store, etcd, reason);
}

/* Step 2, if etcd has no slices. The caller holds the whole lock. */
static int catch_up_whole(struct cluster *cluster, struct etcd *etcd, struct reason *reason)
{
    pthread_mutex_lock(&cluster->follow_lock);

    int error = read_whole(cluster, etcd, reason);
    if (!error)
        follow_whole(cluster);
    pthread_mutex_unlock(&cluster->follow_lock);
    return error;
}

static void forget_unused_whole(struct cluster *cluster)
{
    if (pthread_mutex_trylock(&cluster->whole_lock))
        return;
    if (clock_now_ns() - cluster->whole_used_ns > WHOLE_KEPT_NS)
        intent_store_clear(&cluster->store);
    pthread_mutex_unlock(&cluster->whole_lock);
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

/* Step 1. */
static int read_gids(struct cluster *cluster, struct follower_state *state, struct reason *reason)
{
    json_t *response = etcd_call(cluster->watch_etcd, "kv/range",
                                 etcd_folder(cluster->prefix, KEYS_SENSITIVE), reason);

    state->gids_revision = etcd_revision_of(response);
    state->gids_read_ns = clock_now_ns();
    apply_remote_gids(cluster, response);
    json_decref(response);
    return state->gids_revision ? 0 : -EIO;
}

/* Steps 1 and 2. */
static int synchronise(struct cluster *cluster, struct follower_state *state, struct reason *reason)
{
    bool has_gids = state->gids_revision && clock_now_ns() - state->gids_read_ns < MAX_GIDS_AGE_NS;
    int error = has_gids ? 0 : read_gids(cluster, state, reason);

    if (!error)
        error = catch_up(cluster, cluster->watch_etcd, state, reason);
    if (!error && !state->has_slices) {
        pthread_mutex_lock(&cluster->whole_lock);
        error = catch_up_whole(cluster, cluster->watch_etcd, reason);
        pthread_mutex_unlock(&cluster->whole_lock);
    }
    cluster->is_unreachable = error;
    return error;
}

/* Step 3. Returns false after a timeout or a failure. */
static bool await_change(struct cluster *cluster, struct follower_state *state)
{
    /* In etcd's order of keys, the manifest precedes the GIDs, and KEY_WAKE_ALL follows them. */
    const char *first = state->has_slices ? KEYS_SENSITIVE : KEY_MANIFEST;
    struct etcd_watch watches[1 + LIMIT_DEVICES] = {
        {etcd_rest_of_folder(cluster->prefix, KEYS_LIVE, first), .revision = state->gids_revision}};
    json_t *address;
    size_t i;

    json_array_foreach (cluster->addresses, i, address) {
        char key[ETCD_KEY_SIZE];

        snprintf(key, sizeof(key), KEYS_WAKE "%s", json_string_value(address));
        watches[1 + i] =
            (struct etcd_watch){etcd_key(cluster->prefix, key), .revision = state->intent_revision};
    }

    bool has_changed = etcd_await_change(cluster->watch_etcd, watches, 1 + i);
    if (watches[0].has_changed)
        state->gids_revision = 0;
    return has_changed;
}

static void *follow(void *argument)
{
    struct cluster *cluster = argument;
    struct follower_state state = {0};
    bool had_failed = false;

    while (!cluster->is_stopping) {
        struct reason reason = {"etcd has given no revision"};
        int error = synchronise(cluster, &state, &reason);

        if (error && !had_failed && !cluster->is_stopping)
            log_line("%.300s; the running intent stays", reason.text);
        if (!error && had_failed)
            log_line("following etcd again");
        had_failed = error;
        forget_unused_whole(cluster);

        uint64_t start_ns = clock_now_ns();
        if (!error && await_change(cluster, &state))
            continue;
        state.gids_revision = 0;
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
                                .addresses = networks_list_addresses(networks),
                                .whole_lock = PTHREAD_MUTEX_INITIALIZER,
                                .follow_lock = PTHREAD_MUTEX_INITIALIZER,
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
    json_decref(cluster->seen);
    json_decref(cluster->slice_texts);
    json_decref(cluster->addresses);
    free(cluster);
}

int cluster_read(struct cluster *cluster, struct intent_snapshot *snapshot, struct reason *reason)
{
    struct follower_state state;

    pthread_mutex_lock(&cluster->whole_lock);

    int error = read_whole(cluster, cluster->command_etcd, reason);
    /* An edit restores lost pieces, so a failure to read this host's slice must not stop it. */
    if (!error && catch_up(cluster, cluster->command_etcd, &state, reason) == 0 &&
        !state.has_slices)
        error = catch_up_whole(cluster, cluster->command_etcd, reason);
    if (!error) {
        *snapshot = cluster->store.snapshot;
        snapshot->document = snapshot->revision
                                 ? json_incref(snapshot->document)
                                 : networks_read(cluster->networks).snapshot.document;
    }
    pthread_mutex_unlock(&cluster->whole_lock);
    return error;
}

struct networks_status cluster_read_running(struct cluster *cluster)
{
    struct intent_snapshot whole = {0};

    /* Without this test, each command would wait for every member's timeout while etcd is down. */
    if (!cluster->is_unreachable)
        cluster_read(cluster, &whole, &(struct reason){""});
    pthread_mutex_lock(&cluster->follow_lock);

    struct networks_status running = networks_read(cluster->networks);
    bool runs_whole =
        whole.revision && cluster->runs_offered && cluster->seen_revision >= whole.revision;
    pthread_mutex_unlock(&cluster->follow_lock);
    json_decref(runs_whole ? running.snapshot.document : whole.document);
    if (runs_whole)
        running.snapshot = whole;
    return running;
}

int cluster_write(struct cluster *cluster, uint64_t base_revision, json_t *document,
                  uint64_t *revision, struct reason *reason)
{
    struct follower_state state;

    pthread_mutex_lock(&cluster->whole_lock);

    int error =
        intent_store_write(&cluster->store, cluster->command_etcd, base_revision, document, reason);
    *revision = cluster->store.snapshot.revision;
    cluster->whole_used_ns = clock_now_ns();
    if (!error) {
        catch_up(cluster, cluster->command_etcd, &state, &(struct reason){""});
        /* The change must be in force here even if etcd has failed since the commit. */
        pthread_mutex_lock(&cluster->follow_lock);
        if (cluster->seen_revision < *revision)
            follow_whole(cluster);
        pthread_mutex_unlock(&cluster->follow_lock);
    }
    pthread_mutex_unlock(&cluster->whole_lock);
    return error;
}

json_t *cluster_describe(struct cluster *cluster, struct reason *reason)
{
    struct intent_snapshot whole;

    if (!cluster) {
        reason_set(reason, 0, "the daemon is in no cluster; start it with --etcd");
        return NULL;
    }
    if (cluster_read(cluster, &whole, reason))
        return NULL;
    pthread_mutex_lock(&cluster->whole_lock);

    json_t *description = cluster_status_read(cluster->prefix, cluster->command_etcd,
                                              json_object_get(whole.document, "hosts"), reason);
    pthread_mutex_unlock(&cluster->whole_lock);
    json_decref(whole.document);
    return description;
}
