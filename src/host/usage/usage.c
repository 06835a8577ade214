#include "host/usage/usage.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "params/terms.h"
#include "sched/shared_limit.h"

#define MAX_THREADS 16384
#define DEFAULT_MAX_MAP_COUNT 65530

/* The rate of an account that has no `control-rate`, while another account has a device open. */
#define DEFAULT_VERBS_PER_S 10000
#define CPU_PER_VERB_NS (20 * MICROSECOND)
/* At the default rate, an account's control verbs can take 5% of the engine's time. */
#define ENGINE_PER_VERB_NS (5 * MICROSECOND)
/* An account may run this far ahead of its budget, which covers the start of most programs. */
#define BUDGET_CREDIT_NS SECOND
#define BUDGET_RECHECK_NS (50 * MILLISECOND)

static uint64_t process_limit(int resource)
{
    struct rlimit limit = {0};

    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

static uint64_t read_max_map_count(void)
{
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    char text[24] = "";

    if (!file)
        return DEFAULT_MAX_MAP_COUNT;

    uint64_t count =
        fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : DEFAULT_MAX_MAP_COUNT;
    fclose(file);
    return count;
}

/* A part of each resource is kept back for the daemon itself and for operators. */
void host_usage_init(struct host_usage *host_usage)
{
    uint64_t descriptors = min_u64(process_limit(RLIMIT_NOFILE), INT32_MAX);

    *host_usage = (struct host_usage){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sizes =
            {
                [SHARED_THREADS] = min_u64(process_limit(RLIMIT_NPROC), MAX_THREADS) / 8 * 7,
                [SHARED_DESCRIPTORS] = descriptors / 4 * 3,
                [SHARED_MAPPINGS] = read_max_map_count() / 8 * 7,
                [SHARED_MEMORY_BYTES] =
                    min_u64(sysconf(_SC_PHYS_PAGES) * getpagesize(), process_limit(RLIMIT_RSS)) / 2,
            },
        .path_descriptors = descriptors / 8,
    };
}

static void update_budget_rate(const struct host_usage *host_usage,
                               struct account_usage *account_usage, uint64_t now_ns)
{
    uint64_t verbs_per_s = terms_has(&account_usage->terms, TERM_CONTROL_RATE)
                               ? account_usage->terms.values[TERM_CONTROL_RATE]
                           : host_usage->contexts > account_usage->contexts ? DEFAULT_VERBS_PER_S
                                                                            : 0;

    bucket_set_rate(&account_usage->control, bucket_rate_of(verbs_per_s), now_ns);
}

void account_usage_set_terms(struct host_usage *host_usage, struct account_usage *account_usage,
                             const struct terms *terms)
{
    pthread_mutex_lock(&host_usage->lock);
    account_usage->terms = *terms;
    pthread_mutex_unlock(&host_usage->lock);
}

struct terms account_usage_read_terms(struct host_usage *host_usage,
                                      const struct account_usage *account_usage)
{
    pthread_mutex_lock(&host_usage->lock);

    struct terms terms = account_usage->terms;
    pthread_mutex_unlock(&host_usage->lock);
    return terms;
}

void account_usage_read_quotas(struct host_usage *host_usage,
                               const struct account_usage *account_usage, uint32_t port,
                               uint64_t held[QUOTA_COUNT])
{
    pthread_mutex_lock(&host_usage->lock);
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        held[quota] = 0;
        for (uint32_t i = 0; i < LIMIT_PORTS; i++) {
            if (i == port || port == LIMIT_PORTS)
                held[quota] = max_u64(held[quota], account_usage->quotas[i][quota]);
        }
    }
    pthread_mutex_unlock(&host_usage->lock);
}

static int check_quotas(const struct session_usage *usage, const struct resources *wanted,
                        struct reason *reason)
{
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        enum term term = quota_term(quota);
        uint64_t limit = usage->account_usage->terms.values[term];
        uint64_t held = usage->account_usage->quotas[usage->port][quota];
        uint64_t own = usage->held.quotas[quota];

        if (limit && wanted->quotas[quota] > own && held + wanted->quotas[quota] - own > limit)
            return reason_set(reason, -ENOMEM,
                              "account '%s' has a %s quota of %s, and holds %s; free some, or ask "
                              "its operator to raise it",
                              usage->account, term_specs[term].key, term_format(term, limit).text,
                              held ? term_format(term, held).text : "nothing");
    }
    return 0;
}

static int check_shared_limits(const struct session_usage *usage, const struct resources *wanted,
                               struct reason *reason)
{
    static const char *const names[SHARED_COUNT] = {"threads, one for each connection",
                                                    "file descriptors", "memory mappings",
                                                    "bytes of memory"};

    for (enum shared_resource resource = 0; resource < SHARED_COUNT && !usage->is_exempt;
         resource++) {
        uint64_t increase = wanted->shared[resource] - usage->held.shared[resource];

        if (wanted->shared[resource] > usage->held.shared[resource] &&
            !shared_limit_admits(usage->account_usage->shared[resource] + increase,
                                 usage->host_usage->used[resource] + increase,
                                 usage->host_usage->sizes[resource]))
            return reason_set(
                reason, -ENOMEM,
                "account '%s' has %lu of the daemon's %lu %s, which is as many as are left; free "
                "some, or ask its operator to raise the daemon's limit",
                usage->account, usage->account_usage->shared[resource],
                usage->host_usage->sizes[resource], names[resource]);
    }
    return 0;
}

static void record(struct session_usage *usage, const struct resources *held)
{
    uint64_t added_contexts = held->quotas[QUOTA_CONTEXTS] - usage->held.quotas[QUOTA_CONTEXTS];

    usage->account_usage->contexts += added_contexts;
    usage->host_usage->contexts += added_contexts;
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        usage->account_usage->quotas[usage->port][quota] +=
            held->quotas[quota] - usage->held.quotas[quota];
    for (enum shared_resource resource = 0; resource < SHARED_COUNT; resource++) {
        usage->account_usage->shared[resource] +=
            held->shared[resource] - usage->held.shared[resource];
        usage->host_usage->used[resource] += held->shared[resource] - usage->held.shared[resource];
    }
    usage->held = *held;
}

int session_usage_reserve(struct session_usage *usage, const struct resources *wanted,
                          struct reason *reason)
{
    pthread_mutex_lock(&usage->host_usage->lock);

    int error = check_quotas(usage, wanted, reason);
    if (!error && !(error = check_shared_limits(usage, wanted, reason)))
        record(usage, wanted);
    pthread_mutex_unlock(&usage->host_usage->lock);
    return error;
}

void session_usage_record(struct session_usage *usage, const struct resources *held)
{
    pthread_mutex_lock(&usage->host_usage->lock);
    record(usage, held);
    pthread_mutex_unlock(&usage->host_usage->lock);
}

/* Returns a copy of the budget after the verbs have been taken. */
static struct bucket take_verbs(struct session_usage *usage, uint64_t count)
{
    uint64_t now_ns = clock_now_ns();

    pthread_mutex_lock(&usage->host_usage->lock);
    update_budget_rate(usage->host_usage, usage->account_usage, now_ns);
    bucket_take(&usage->account_usage->control, count, now_ns);

    struct bucket budget = usage->account_usage->control;
    pthread_mutex_unlock(&usage->host_usage->lock);
    return budget;
}

/*
 * A waiter takes its verb before it waits, so waiters proceed in order of arrival. The wait is cut
 * into slices so that a change of the rate also affects verbs that are already waiting.
 */
void session_usage_await_budget(struct session_usage *usage, int socket)
{
    struct bucket reservation = take_verbs(usage, 1);
    struct pollfd hung_up = {.fd = socket, .events = POLLRDHUP};

    for (uint64_t now_ns;
         !hung_up.revents && reservation.ready_ns > (now_ns = clock_now_ns()) + BUDGET_CREDIT_NS;) {
        struct timespec wait = clock_timespec(
            min_u64(reservation.ready_ns - now_ns - BUDGET_CREDIT_NS, BUDGET_RECHECK_NS));

        ppoll(&hung_up, 1, &wait, NULL);
        bucket_set_rate(&reservation, take_verbs(usage, 0).rate_bps, clock_now_ns());
    }
}

void session_usage_spend_budget(struct session_usage *usage, uint64_t cpu_ns, uint64_t engine_ns)
{
    uint64_t verbs = max_u64(cpu_ns / CPU_PER_VERB_NS, engine_ns / ENGINE_PER_VERB_NS);

    if (verbs > 1)
        take_verbs(usage, verbs - 1);
}
