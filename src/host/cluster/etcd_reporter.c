#include "host/cluster/etcd_reporter.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "host/cluster/cluster_keys.h"
#include "host/etcd/keys.h"
#include "params/network.h"

#define LEASE_S 10
#define RENEWAL_NS (3 * SECOND)
#define LOOK_NS (100 * MILLISECOND)
#define RETRY_NS SECOND

static json_t *call(struct etcd_reporter *reporter, const char *method, json_t *request)
{
    struct reason ignored; /* The follower says when etcd is lost. */

    return etcd_call(reporter->etcd, method, request, &ignored);
}

static bool succeeds(struct etcd_reporter *reporter, const char *method, json_t *request)
{
    json_t *answer = call(reporter, method, request);

    json_decref(answer);
    return answer;
}

static json_t *name_lease(const struct etcd_reporter *reporter)
{
    return json_pack("{s:o, s:i}", "ID", json_sprintf("%ju", (uintmax_t)reporter->lease), "TTL",
                     LEASE_S);
}

static void forget_what_was_told(struct etcd_reporter *reporter)
{
    json_decref(reporter->told_report);
    json_decref(reporter->told_sensitivity);
    reporter->told_report = reporter->told_sensitivity = NULL;
}

static bool keep_lease(struct etcd_reporter *reporter)
{
    if (reporter->has_lease && clock_now_ns() < reporter->renewal_ns)
        return true;

    json_t *answer = call(reporter, "lease/keepalive", name_lease(reporter));
    const json_t *result = json_object_get(answer, "result");
    reporter->has_lease = etcd_number(result, "TTL");
    if (result && !reporter->has_lease) {
        forget_what_was_told(reporter);
        reporter->has_lease = succeeds(reporter, "lease/grant", name_lease(reporter));
    }
    json_decref(answer);
    reporter->renewal_ns = clock_now_ns() + RENEWAL_NS;
    return reporter->has_lease;
}

/* Takes the reference to `value`, which is NULL for a key that is to go. */
static bool tell(struct etcd_reporter *reporter, const char *folder, const char *name,
                 json_t *value, json_t **told)
{
    char path[ETCD_KEY_SIZE];
    bool is_told = value ? json_equal(value, *told) : !*told;

    snprintf(path, sizeof(path), "%s%s", folder, name);
    json_t *key = etcd_key(reporter->prefix, path);
    if (is_told) {
        json_decref(key);
    } else if (value) {
        json_object_set_new(key, "lease", json_sprintf("%ju", (uintmax_t)reporter->lease));
        is_told = succeeds(reporter, "kv/put", etcd_pair(key, json_incref(value)));
    } else {
        is_told = succeeds(reporter, "kv/deleterange", key);
    }
    json_decref(is_told ? *told : value);
    if (is_told)
        *told = value;
    return is_told;
}

static json_t *make_report(const struct etcd_reporter *reporter)
{
    struct running running = networks_read(reporter->networks);

    json_decref(running.edition.document);
    return json_pack("{s:i, s:s?, s:s, s:I, s:s?}", "version", CLUSTER_FORMAT_VERSION, "host",
                     *running.host ? running.host : NULL, "address", reporter->address, "revision",
                     (json_int_t)running.edition.revision, "problem",
                     *running.problem.text ? running.problem.text : NULL);
}

static bool tell_all(struct etcd_reporter *reporter)
{
    char own[32];

    snprintf(own, sizeof(own), "%jx", (uintmax_t)reporter->lease);
    return keep_lease(reporter) &&
           tell(reporter, KEYS_HOSTS, reporter->address, make_report(reporter),
                &reporter->told_report) &&
           tell(reporter, KEYS_SENSITIVE, own,
                sensitivity_announce(&reporter->sensitivity, reporter->ports),
                &reporter->told_sensitivity);
}

static void *run(void *argument)
{
    struct etcd_reporter *reporter = argument;

    while (!*reporter->is_stopping) {
        reporter->has_lease = tell_all(reporter);

        struct timespec until =
            clock_timespec(clock_now_ns() + (reporter->has_lease ? LOOK_NS : RETRY_NS));
        sem_clockwait(&reporter->wake, CLOCK_MONOTONIC, &until);
    }
    if (reporter->has_lease)
        succeeds(reporter, "lease/revoke", name_lease(reporter));
    return NULL;
}

int etcd_reporter_start(struct etcd_reporter *reporter, struct networks *networks,
                        struct ports *ports, const char *prefix, const struct etcd_options *options,
                        struct reason *reason)
{
    const struct nic *nic = networks->nic;

    *reporter = (struct etcd_reporter){.networks = networks,
                                       .ports = ports,
                                       .etcd = etcd_open(options, reason),
                                       .prefix = prefix,
                                       .is_stopping = options->is_stopping};
    if (!reporter->etcd)
        return -ENOMEM;
    reporter->lease = ((uint64_t)arc4random() << 31 ^ arc4random()) | 1;
    if (nic->link_count)
        snprintf(reporter->address, sizeof(reporter->address), "%s",
                 ip_format(&nic->links[0]->socket.address.ip).text);
    else
        gethostname(reporter->address, sizeof(reporter->address) - 1);
    sem_init(&reporter->wake, 0, 0);

    int error = thread_start_quiet(&reporter->thread, "etcd-reporter", run, reporter);
    reporter->has_thread = !error;
    return error ? reason_set(reason, error, "cannot report to etcd: %s", strerror(-error)) : 0;
}

void etcd_reporter_wake(struct etcd_reporter *reporter)
{
    sem_post(&reporter->wake);
}

void etcd_reporter_stop(struct etcd_reporter *reporter)
{
    if (reporter->has_thread) {
        etcd_reporter_wake(reporter);
        pthread_join(reporter->thread, NULL);
    }
    forget_what_was_told(reporter);
    sensitivity_clear(&reporter->sensitivity);
    etcd_close(reporter->etcd);
}
