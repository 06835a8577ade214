#include "host/cluster/etcd_reporter.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/thread.h"
#include "host/cluster/cluster_keys.h"
#include "host/etcd/keys.h"
#include "host/nic/link/link.h"
#include "params/network.h"

#define LEASE_S 10
#define RENEWAL_NS (3 * SECOND)
#define POLL_NS (100 * MILLISECOND)
#define RETRY_NS SECOND

static json_t *call(struct etcd_reporter *reporter, const char *method, json_t *request)
{
    struct reason ignored; /* The follower logs when etcd is unreachable. */

    return etcd_call(reporter->etcd, method, request, &ignored);
}

static bool call_succeeds(struct etcd_reporter *reporter, const char *method, json_t *request)
{
    json_t *response = call(reporter, method, request);

    json_decref(response);
    return response;
}

static json_t *lease_request(const struct etcd_reporter *reporter)
{
    return json_pack("{s:o, s:i}", "ID", json_sprintf("%ju", (uintmax_t)reporter->lease), "TTL",
                     LEASE_S);
}

static void forget_stored_values(struct etcd_reporter *reporter)
{
    json_decref(reporter->stored_report);
    json_decref(reporter->stored_gids);
    reporter->stored_report = reporter->stored_gids = NULL;
}

/*
 * Renews the lease when that is due. If the lease has expired, its keys are gone too, so it is
 * granted again under the same id and the keys are rewritten.
 */
static bool keep_lease(struct etcd_reporter *reporter)
{
    if (reporter->has_lease && clock_now_ns() < reporter->renewal_ns)
        return true;

    json_t *response = call(reporter, "lease/keepalive", lease_request(reporter));
    const json_t *result = json_object_get(response, "result");
    reporter->has_lease = etcd_number(result, "TTL");
    if (result && !reporter->has_lease) {
        forget_stored_values(reporter);
        reporter->has_lease = call_succeeds(reporter, "lease/grant", lease_request(reporter));
    }
    json_decref(response);
    reporter->renewal_ns = clock_now_ns() + RENEWAL_NS;
    return reporter->has_lease;
}

/*
 * Writes `value` to a key unless `*stored` shows that etcd has that value, and consumes the
 * reference. A NULL `value` deletes the key. Returns whether etcd is up to date.
 */
static bool sync_key(struct etcd_reporter *reporter, const char *folder, const char *name,
                     json_t *value, json_t **stored)
{
    char path[ETCD_KEY_SIZE];
    bool is_stored = value ? json_equal(value, *stored) : !*stored;

    snprintf(path, sizeof(path), "%s%s", folder, name);
    json_t *key = etcd_key(reporter->prefix, path);
    if (is_stored) {
        json_decref(key);
    } else if (value) {
        json_object_set_new(key, "lease", json_sprintf("%ju", (uintmax_t)reporter->lease));
        is_stored = call_succeeds(reporter, "kv/put", etcd_pair(key, json_incref(value)));
    } else {
        is_stored = call_succeeds(reporter, "kv/deleterange", key);
    }
    json_decref(is_stored ? *stored : value);
    if (is_stored)
        *stored = value;
    return is_stored;
}

static json_t *build_report(const struct etcd_reporter *reporter)
{
    struct networks_status running = networks_read(reporter->networks);

    json_decref(running.snapshot.document);
    return json_pack("{s:i, s:s?, s:s, s:I, s:s?, s:s, s:o}", "version", CLUSTER_FORMAT_VERSION,
                     "host", *running.host ? running.host : NULL, "address", reporter->address,
                     "revision", (json_int_t)running.snapshot.revision, "problem",
                     *running.problem.text ? running.problem.text : NULL, "slice",
                     running.slice.digits, "addresses",
                     networks_list_addresses(reporter->networks));
}

static bool sync_keys(struct etcd_reporter *reporter)
{
    char lease_name[32];

    snprintf(lease_name, sizeof(lease_name), "%jx", (uintmax_t)reporter->lease);
    return keep_lease(reporter) &&
           sync_key(reporter, KEYS_HOSTS, reporter->address, build_report(reporter),
                    &reporter->stored_report) &&
           sync_key(reporter, KEYS_SENSITIVE, lease_name,
                    sensitive_ports_announce(&reporter->sensitive_ports, reporter->ports),
                    &reporter->stored_gids);
}

static void *run(void *argument)
{
    struct etcd_reporter *reporter = argument;

    while (!*reporter->is_stopping) {
        reporter->has_lease = sync_keys(reporter);

        struct timespec until =
            clock_timespec(clock_now_ns() + (reporter->has_lease ? POLL_NS : RETRY_NS));
        sem_clockwait(&reporter->wake, CLOCK_MONOTONIC, &until);
    }
    if (reporter->has_lease)
        call_succeeds(reporter, "lease/revoke", lease_request(reporter));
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
    forget_stored_values(reporter);
    sensitive_ports_clear(&reporter->sensitive_ports);
    etcd_close(reporter->etcd);
}
