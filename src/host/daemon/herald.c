#include "host/daemon/herald.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "host/daemon/cluster_keys.h"
#include "host/etcd/keys.h"
#include "host/nic/link.h"

#define LEASE_S 10
#define RENEWAL_NS (3 * SECOND)
#define LOOK_NS (100 * MILLISECOND)
#define RETRY_NS SECOND

static json_t *call(struct herald *herald, const char *method, json_t *request)
{
    struct reason ignored; /* The follower says when etcd is lost. */

    return etcd_call(herald->etcd, method, request, &ignored);
}

static bool succeeds(struct herald *herald, const char *method, json_t *request)
{
    json_t *answer = call(herald, method, request);

    json_decref(answer);
    return answer;
}

static json_t *name_lease(const struct herald *herald)
{
    return json_pack("{s:o, s:i}", "ID", json_sprintf("%ju", (uintmax_t)herald->lease), "TTL",
                     LEASE_S);
}

static void forget_what_was_told(struct herald *herald)
{
    json_decref(herald->told_report);
    json_decref(herald->told_sensitivity);
    herald->told_report = herald->told_sensitivity = NULL;
}

static bool keep_lease(struct herald *herald)
{
    if (herald->has_lease && clock_now_ns() < herald->renewal_ns)
        return true;

    json_t *answer = call(herald, "lease/keepalive", name_lease(herald));
    const json_t *result = json_object_get(answer, "result");
    herald->has_lease = etcd_number(result, "TTL");
    if (result && !herald->has_lease) {
        forget_what_was_told(herald);
        herald->has_lease = succeeds(herald, "lease/grant", name_lease(herald));
    }
    json_decref(answer);
    herald->renewal_ns = clock_now_ns() + RENEWAL_NS;
    return herald->has_lease;
}

/* Takes the reference to `value`, which is NULL for a key that is to go. */
static bool tell(struct herald *herald, const char *folder, const char *name, json_t *value,
                 json_t **told)
{
    char path[ETCD_KEY_SIZE];
    bool is_told = value ? json_equal(value, *told) : !*told;

    snprintf(path, sizeof(path), "%s%s", folder, name);
    json_t *key = etcd_key(herald->prefix, path);
    if (is_told) {
        json_decref(key);
    } else if (value) {
        json_object_set_new(key, "lease", json_sprintf("%ju", (uintmax_t)herald->lease));
        is_told = succeeds(herald, "kv/put", etcd_pair(key, json_incref(value)));
    } else {
        is_told = succeeds(herald, "kv/deleterange", key);
    }
    json_decref(is_told ? *told : value);
    if (is_told)
        *told = value;
    return is_told;
}

static json_t *make_report(const struct herald *herald)
{
    struct running running = networks_read(herald->networks);

    json_decref(running.edition.document);
    return json_pack("{s:i, s:s?, s:s, s:I, s:s?}", "version", CLUSTER_FORMAT_VERSION, "host",
                     *running.host ? running.host : NULL, "address", herald->address, "revision",
                     (json_int_t)running.edition.revision, "problem",
                     *running.problem.text ? running.problem.text : NULL);
}

static bool tell_all(struct herald *herald)
{
    struct ports *ports = &herald->networks->policy->registry->ports;
    char own[32];

    snprintf(own, sizeof(own), "%jx", (uintmax_t)herald->lease);
    return keep_lease(herald) &&
           tell(herald, KEYS_HOSTS, herald->address, make_report(herald), &herald->told_report) &&
           tell(herald, KEYS_SENSITIVE, own, sensitivity_announce(&herald->sensitivity, ports),
                &herald->told_sensitivity);
}

static void *run(void *argument)
{
    struct herald *herald = argument;

    while (!*herald->is_stopping) {
        herald->has_lease = tell_all(herald);

        struct timespec until =
            clock_timespec(clock_now_ns() + (herald->has_lease ? LOOK_NS : RETRY_NS));
        sem_clockwait(&herald->wake, CLOCK_MONOTONIC, &until);
    }
    if (herald->has_lease)
        succeeds(herald, "lease/revoke", name_lease(herald));
    return NULL;
}

int herald_start(struct herald *herald, struct networks *networks,
                 const struct etcd_options *options, struct reason *reason)
{
    const struct registry *registry = networks->policy->registry;

    *herald =
        (struct herald){networks, etcd_open(options, reason), registry->settings->cluster.prefix,
                        .is_stopping = options->is_stopping};
    if (!herald->etcd)
        return -ENOMEM;
    herald->lease = ((uint64_t)arc4random() << 31 ^ arc4random()) | 1;
    if (registry->engine->link_count)
        snprintf(herald->address, sizeof(herald->address), "%s",
                 ip_format(&registry->engine->links[0]->socket.address.ip).text);
    else
        gethostname(herald->address, sizeof(herald->address) - 1);
    sem_init(&herald->wake, 0, 0);

    int error = thread_start_quiet(&herald->thread, "herald", run, herald);
    herald->has_thread = !error;
    return error ? reason_set(reason, error, "cannot report to etcd: %s", strerror(-error)) : 0;
}

void herald_wake(struct herald *herald)
{
    sem_post(&herald->wake);
}

void herald_stop(struct herald *herald)
{
    if (herald->has_thread) {
        herald_wake(herald);
        pthread_join(herald->thread, NULL);
    }
    forget_what_was_told(herald);
    sensitivity_clear(&herald->sensitivity);
    etcd_close(herald->etcd);
}
