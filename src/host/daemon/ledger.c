#include "host/daemon/ledger.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sched/commons.h"

#define MOST_THREADS 16384
#define USUAL_MAPPINGS 65530

/* With no `control-rate`, while another account has a device open. */
#define USUAL_VERBS_PER_S 10000
#define CPU_PER_VERB_NS (20 * MICROSECOND)
/* An account may run this far ahead of its budget, which covers most programs' start. */
#define BUDGET_CREDIT_NS SECOND
#define BUDGET_REVIEW_NS (50 * MILLISECOND)

static uint64_t process_limit(int resource)
{
    struct rlimit limit = {0};

    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

static uint64_t most_mappings(void)
{
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    char text[24] = "";

    if (!file)
        return USUAL_MAPPINGS;

    uint64_t count = fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : USUAL_MAPPINGS;
    fclose(file);
    return count;
}

/* A part of each is kept back, for the daemon itself and for its operator. */
void ledger_init(struct ledger *ledger)
{
    uint64_t descriptors = min_u64(process_limit(RLIMIT_NOFILE), INT32_MAX);

    *ledger = (struct ledger){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sizes =
            {
                [COMMON_THREADS] = min_u64(process_limit(RLIMIT_NPROC), MOST_THREADS) / 8 * 7,
                [COMMON_DESCRIPTORS] = descriptors / 4 * 3,
                [COMMON_MAPPINGS] = most_mappings() / 8 * 7,
                [COMMON_MEMORY_BYTES] =
                    min_u64(sysconf(_SC_PHYS_PAGES) * getpagesize(), process_limit(RLIMIT_RSS)) / 2,
            },
        .most_paths = descriptors / 8,
    };
}

static void review_budget(const struct ledger *ledger, struct books *books, uint64_t now_ns)
{
    uint64_t verbs_per_s = terms_give(&books->terms, TERM_CONTROL_RATE)
                               ? books->terms.values[TERM_CONTROL_RATE]
                           : ledger->contexts > books->contexts ? USUAL_VERBS_PER_S
                                                                : 0;

    bucket_set_rate(&books->control, bucket_rate_of(verbs_per_s), now_ns);
}

void ledger_set_terms(struct ledger *ledger, struct books *books, const struct terms *terms)
{
    pthread_mutex_lock(&ledger->lock);
    books->terms = *terms;
    pthread_mutex_unlock(&ledger->lock);
}

struct terms ledger_read_terms(struct ledger *ledger, const struct books *books)
{
    pthread_mutex_lock(&ledger->lock);

    struct terms terms = books->terms;
    pthread_mutex_unlock(&ledger->lock);
    return terms;
}

void ledger_read_quotas(struct ledger *ledger, const struct books *books, uint32_t port,
                        uint64_t held[QUOTA_COUNT])
{
    pthread_mutex_lock(&ledger->lock);
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        held[quota] = 0;
        for (uint32_t i = 0; i < LIMIT_PORTS; i++) {
            if (i == port || port == LIMIT_PORTS)
                held[quota] = max_u64(held[quota], books->quotas[i][quota]);
        }
    }
    pthread_mutex_unlock(&ledger->lock);
}

static int check_quotas(const struct stake *stake, const struct holdings *wanted,
                        struct reason *reason)
{
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        enum term term = quota_term(quota);
        uint64_t limit = stake->books->terms.values[term];
        uint64_t held = stake->books->quotas[stake->port][quota];
        uint64_t own = stake->held.quotas[quota];

        if (limit && wanted->quotas[quota] > own && held + wanted->quotas[quota] - own > limit)
            return reason_set(reason, -ENOMEM,
                              "account '%s' has a %s quota of %s, and holds %s; free some, or ask "
                              "its operator to raise it",
                              stake->account, term_specs[term].key, term_format(term, limit).text,
                              held ? term_format(term, held).text : "nothing");
    }
    return 0;
}

static int check_commons(const struct stake *stake, const struct holdings *wanted,
                         struct reason *reason)
{
    static const char *const names[COMMON_COUNT] = {"threads, one for each connection",
                                                    "file descriptors", "memory mappings",
                                                    "bytes of memory"};

    for (enum common common = 0; common < COMMON_COUNT && !stake->is_operators; common++) {
        uint64_t more = wanted->commons[common] - stake->held.commons[common];

        if (wanted->commons[common] > stake->held.commons[common] &&
            !commons_admit(stake->books->commons[common] + more, stake->ledger->used[common] + more,
                           stake->ledger->sizes[common]))
            return reason_set(
                reason, -ENOMEM,
                "account '%s' has %lu of the daemon's %lu %s, which is as many as are left; free "
                "some, or ask its operator to raise the daemon's limit",
                stake->account, stake->books->commons[common], stake->ledger->sizes[common],
                names[common]);
    }
    return 0;
}

static void record(struct stake *stake, const struct holdings *held)
{
    uint64_t more_contexts = held->quotas[QUOTA_CONTEXTS] - stake->held.quotas[QUOTA_CONTEXTS];

    stake->books->contexts += more_contexts;
    stake->ledger->contexts += more_contexts;
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        stake->books->quotas[stake->port][quota] += held->quotas[quota] - stake->held.quotas[quota];
    for (enum common common = 0; common < COMMON_COUNT; common++) {
        stake->books->commons[common] += held->commons[common] - stake->held.commons[common];
        stake->ledger->used[common] += held->commons[common] - stake->held.commons[common];
    }
    stake->held = *held;
}

int stake_request(struct stake *stake, const struct holdings *wanted, struct reason *reason)
{
    pthread_mutex_lock(&stake->ledger->lock);

    int error = check_quotas(stake, wanted, reason);
    if (!error && !(error = check_commons(stake, wanted, reason)))
        record(stake, wanted);
    pthread_mutex_unlock(&stake->ledger->lock);
    return error;
}

void stake_settle(struct stake *stake, const struct holdings *held)
{
    pthread_mutex_lock(&stake->ledger->lock);
    record(stake, held);
    pthread_mutex_unlock(&stake->ledger->lock);
}

/* Returns the budget as it is after that. */
static struct bucket take_verbs(struct stake *stake, uint64_t count)
{
    uint64_t now_ns = clock_now_ns();

    pthread_mutex_lock(&stake->ledger->lock);
    review_budget(stake->ledger, stake->books, now_ns);
    bucket_take(&stake->books->control, count, now_ns);

    struct bucket budget = stake->books->control;
    pthread_mutex_unlock(&stake->ledger->lock);
    return budget;
}

/* Each waiter takes its verb first, so they go in the order in which they came. */
void stake_await_budget(struct stake *stake, int socket)
{
    struct bucket ticket = take_verbs(stake, 1);
    struct pollfd hung_up = {.fd = socket, .events = POLLRDHUP};

    for (uint64_t now_ns;
         !hung_up.revents && ticket.ready_ns > (now_ns = clock_now_ns()) + BUDGET_CREDIT_NS;) {
        struct timespec wait =
            clock_timespec(min_u64(ticket.ready_ns - now_ns - BUDGET_CREDIT_NS, BUDGET_REVIEW_NS));

        ppoll(&hung_up, 1, &wait, NULL);
        bucket_set_rate(&ticket, take_verbs(stake, 0).rate_bps, clock_now_ns());
    }
}

void stake_spend_budget(struct stake *stake, uint64_t cpu_ns)
{
    if (cpu_ns >= 2 * CPU_PER_VERB_NS)
        take_verbs(stake, cpu_ns / CPU_PER_VERB_NS - 1);
}
