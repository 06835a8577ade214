#include "bench/load/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/units.h"

#define GRH_BYTES 40
#define ATOMIC_BYTES 8
#define LARGEST_MESSAGE_BYTES (2 * GIB)
#define LARGEST_DATAGRAM_BYTES 4096
/* One request is signalled in at most this many requests. */
#define MAX_UNSIGNALLED 64

enum plan_form {
    FORM_COUNT,
    FORM_SIZE,
    FORM_TIME,
    FORM_FLAG,
    FORM_CHOICE
};

static const struct plan_option {
    const char *option, *argument;
    enum plan_form form;
    size_t offset;
    uint64_t low, high;
} settings[PLAN_SETTING_COUNT] = {
#define X(member, option, form, argument, low, high, default_value, help) \
    {option, argument, FORM_##form, offsetof(struct plan, member), low, high},
    PLAN_SETTINGS(X)
#undef X
};

/* In the order of enum ibv_wr_opcode. */
static const char operations[] = "write|write-imm|send|send-imm|read|cas|faa";

static uint64_t *value_of(struct plan *plan, const struct plan_option *setting)
{
    return (uint64_t *)((char *)plan + setting->offset);
}

struct plan plan_default(void)
{
    return (struct plan){.kind_count = 1,
                         .kinds = {{IBV_WR_RDMA_WRITE, 1, {64 * KIB}}},
#define X(member, option, form, argument, low, high, default_value, help) .member = (default_value),
                         PLAN_SETTINGS(X)
#undef X
    };
}

static int parse_choice(const char *text, const char *choices, uint64_t *index)
{
    for (*index = 0; *choices; ++*index) {
        size_t length = strcspn(choices, "|");

        if (strlen(text) == length && strncasecmp(text, choices, length) == 0)
            return 0;
        choices += length + (choices[length] == '|');
    }
    return -EINVAL;
}

int plan_set(struct plan *plan, enum plan_setting which, const char *text, struct reason *reason)
{
    const struct plan_option *setting = &settings[which];
    uint64_t *value = value_of(plan, setting), low = setting->low, high = setting->high;

    switch (setting->form) {
    case FORM_COUNT:
        return (value == &plan->rate ? units_parse_frequency : units_parse_count)(text, low, high,
                                                                                  value)
                   ? reason_set(reason, -EINVAL, "give a whole number from %" PRIu64 " to %" PRIu64,
                                low, high)
                   : 0;
    case FORM_SIZE:
        return units_parse_size(text, low, high, value)
                   ? reason_set(reason, -EINVAL,
                                "give a size such as 4K, of at most %" PRIu64 " bytes", high)
                   : 0;
    case FORM_TIME:
        return units_parse_time(text, low, high, value)
                   ? reason_set(reason, -EINVAL,
                                "give a time such as 500ms or 10s, of at most a day")
                   : 0;
    case FORM_CHOICE:
        return parse_choice(text, setting->argument, value)
                   ? reason_set(reason, -EINVAL, "give one of %s", setting->argument)
                   : 0;
    default:
        *value = true;
        return 0;
    }
}

static int parse_kind(char *text, struct request_kind *kind)
{
    uint64_t opcode, size;

    if (parse_choice(strsep(&text, ":"), operations, &opcode))
        return -EINVAL;
    *kind = (struct request_kind){.opcode = opcode};
    if (!text && kind_is_atomic(kind))
        kind->sizes[kind->sge_count++] = ATOMIC_BYTES;
    while (text) {
        if (kind->sge_count == PLAN_MAX_SGES ||
            units_parse_size(strsep(&text, "+"), 0, LARGEST_MESSAGE_BYTES, &size))
            return -EINVAL;
        kind->sizes[kind->sge_count++] = size;
    }
    return kind->sge_count ? 0 : -EINVAL;
}

int plan_set_mix(struct plan *plan, const char *text, struct reason *reason)
{
    char copy[4096], *rest = copy;
    int error = snprintf(copy, sizeof(copy), "%s", text) < (int)sizeof(copy) ? 0 : -EINVAL;

    for (plan->kind_count = 0; !error && rest; plan->kind_count++)
        error = plan->kind_count < PLAN_MAX_KINDS
                    ? parse_kind(strsep(&rest, ","), &plan->kinds[plan->kind_count])
                    : -EINVAL;
    return error ? reason_set(reason, error,
                              "give up to %d of OPERATION:SIZE[+SIZE]..., such as "
                              "write:64K,send:16+4K,faa; the operations are %s",
                              PLAN_MAX_KINDS, operations)
                 : 0;
}

static int parse_option(struct plan *plan, const char *option, char **rest, struct reason *reason)
{
    bool is_mix = strcmp(option, "--request") == 0;
    enum plan_setting which = 0;
    struct reason cause;

    while (which < PLAN_SETTING_COUNT &&
           (strncmp(option, "--", 2) != 0 || strcmp(option + 2, settings[which].option) != 0))
        which++;
    if (which == PLAN_SETTING_COUNT && !is_mix)
        return reason_set(reason, -EINVAL, "a load has no option '%.60s'", option);

    const char *value =
        is_mix || settings[which].form != FORM_FLAG ? strtok_r(NULL, " ", rest) : "";
    if (!value)
        return reason_set(reason, -EINVAL, "a value is missing after %s", option);
    if (is_mix ? plan_set_mix(plan, value, &cause) : plan_set(plan, which, value, &cause))
        return reason_set(reason, -EINVAL, "%s '%.60s': %s", option, value, cause.text);
    return 0;
}

int plan_parse_arguments(struct plan *plan, const char *arguments, struct reason *reason)
{
    char copy[PLAN_MAX_ARGUMENTS_LENGTH + 1], *rest;
    int error = 0;

    if (snprintf(copy, sizeof(copy), "%s", arguments) > PLAN_MAX_ARGUMENTS_LENGTH)
        return reason_set(reason, -EINVAL, "give at most %d characters", PLAN_MAX_ARGUMENTS_LENGTH);
    for (char *word = strtok_r(copy, " ", &rest); word && !error; word = strtok_r(NULL, " ", &rest))
        error = parse_option(plan, word, &rest, reason);
    return error;
}

static int check_kind(const struct plan *plan, const struct request_kind *kind,
                      struct reason *reason)
{
    if (kind->opcode > IBV_WR_ATOMIC_FETCH_AND_ADD || kind->sge_count - 1 >= PLAN_MAX_SGES ||
        kind_size(kind) > LARGEST_MESSAGE_BYTES)
        return reason_set(reason, -EINVAL, "a request may be 2G at most");
    if (kind_is_atomic(kind) && (kind->sge_count != 1 || kind->sizes[0] != ATOMIC_BYTES))
        return reason_set(reason, -EINVAL, "an atomic has 8 bytes");
    if (plan->transport == TRANSPORT_UD &&
        (!kind_is_send(kind) || kind_size(kind) > LARGEST_DATAGRAM_BYTES))
        return reason_set(
            reason, -EINVAL,
            "UD carries only send and send-imm, of 4K at most; try --request send:1K");
    if (plan->transport == TRANSPORT_UC && kind->opcode >= IBV_WR_RDMA_READ)
        return reason_set(reason, -EINVAL, "UC carries no read and no atomic");
    return 0;
}

static int check_whole(const struct plan *plan, struct reason *reason)
{
    if (plan->processes * plan->threads > PLAN_MAX_THREADS)
        return reason_set(reason, -EINVAL, "there may be %d threads in all", PLAN_MAX_THREADS);
    if (plan->storm)
        return plan->stopped ? reason_set(reason, -EINVAL, "a storm has no end to --stop") : 0;
    if (plan->threads > plan->qps)
        return reason_set(reason, -EINVAL, "each thread needs a QP; raise --qps to %" PRIu64,
                          plan->threads);
    if (plan->qps + plan->idle_qps > PLAN_MAX_QPS)
        return reason_set(reason, -EINVAL, "a process may have %d QPs", PLAN_MAX_QPS);
    if (plan->list > plan->depth || plan->receive_list > plan->receive_depth)
        return reason_set(reason, -EINVAL, "a list cannot be longer than its queue is deep");
    if (plan->count % plan->list)
        return reason_set(reason, -EINVAL, "--count must be a multiple of --post-list");
    if (plan->mtu_bytes && (plan->mtu_bytes < 256 || (plan->mtu_bytes & (plan->mtu_bytes - 1))))
        return reason_set(reason, -EINVAL, "--mtu must be 256, 512, 1024, 2048 or 4096");
    if (plan_expects_failures(plan) && (plan->verifies || plan->count))
        return reason_set(reason, -EINVAL,
                          "--fail and --stop go with neither --verify nor --count");
    if (plan->think_ns && (plan->rate || plan->depth != plan->list))
        return reason_set(reason, -EINVAL,
                          "--think is for one list at a time; give --depth %" PRIu64
                          ", and no --message-rate",
                          plan->list);
    if (plan->failure == FAIL_REMOTE &&
        (plan->transport != TRANSPORT_RC || kind_is_send(plan->kinds)))
        return reason_set(reason, -EINVAL,
                          "--fail remote needs RC, and a request that has a remote key");
    return 0;
}

/* Refuses a load that would wake the OOM killer, which might pick another program. */
static int check_memory(const struct plan *plan, struct reason *reason)
{
    double regions = plan->storm == STORM_MR ? (double)(plan->objects * plan->threads)
                     : plan->storm           ? 0
                                             : 2.0 * (double)plan->mrs;
    double size = regions * (double)plan->processes * (double)plan_geometry(plan).mr_bytes;
    double limit = 0.75 * (double)sysconf(_SC_PHYS_PAGES) * getpagesize();

    if (size > limit)
        return reason_set(reason, -EINVAL, "the load would register %s, and this host can spare %s",
                          units_format_size(size).text, units_format_size(limit).text);
    return 0;
}

int plan_finish(struct plan *plan, struct reason *reason)
{
    int error = 0;

    if (!plan->duration_ns)
        plan->duration_ns =
            plan->count ? settings[PLAN_duration_ns].high : PLAN_DEFAULT_DURATION_NS;
    if (!plan->receive_depth)
        plan->receive_depth = min_u64(2 * plan->depth, settings[PLAN_receive_depth].high);
    if (!plan->receive_list)
        plan->receive_list = clamp_u64(plan->receive_depth / 4, 1, 32);
    for (const struct plan_option *each = settings; each < settings + PLAN_SETTING_COUNT; each++) {
        if (*value_of(plan, each) < each->low || *value_of(plan, each) > each->high)
            return reason_set(reason, -EINVAL, "--%s is out of range", each->option);
    }
    if (plan->kind_count - 1 >= PLAN_MAX_KINDS)
        return reason_set(reason, -EINVAL, "--request is out of range");
    for (uint64_t i = 0; !error && i < plan->kind_count; i++)
        error = check_kind(plan, &plan->kinds[i], reason);
    if (!error)
        error = check_whole(plan, reason);
    return error ? error : check_memory(plan, reason);
}

/*
 * Returns N, where every Nth request is signalled. N divides the list's length or is a multiple of
 * it that fits the queue, so a full send queue always holds a signalled request.
 */
static uint64_t choose_signalling(const struct plan *plan, uint64_t largest_bytes)
{
    uint64_t every = clamp_u64(plan->signal_bytes / max_u64(largest_bytes, 1), 1, MAX_UNSIGNALLED);

    if (plan->verifies || plan_expects_failures(plan))
        return 1;
    if (every >= plan->list)
        return plan->rate || plan->count
                   ? plan->list
                   : plan->list * max_u64(min_u64(every, plan->depth / 4) / plan->list, 1);
    while (plan->list % every)
        every--;
    return every;
}

struct plan_geometry plan_geometry(const struct plan *plan)
{
    struct plan_geometry geometry = {.header_bytes =
                                         plan->transport == TRANSPORT_UD ? GRH_BYTES : 0};

    for (const struct request_kind *kind = plan->kinds; kind < plan->kinds + plan->kind_count;
         kind++) {
        geometry.largest_bytes = max_u64(geometry.largest_bytes, kind_size(kind));
        geometry.max_sges = max_u64(geometry.max_sges, kind->sge_count);
        geometry.has_receives |= kind_takes_receive(kind) && !plan->withholds_receives;
    }
    geometry.signal_every = choose_signalling(plan, geometry.largest_bytes);
    geometry.slot_bytes =
        align_up(max_u64(geometry.largest_bytes + geometry.header_bytes, 1), CACHE_LINE);
    geometry.slots_per_mr = max_u64(plan->mr_bytes / geometry.slot_bytes, 1);
    if (plan->verifies) {
        geometry.slots_per_qp = plan->depth + max_u64(plan->depth, plan->receive_depth) + 1;
        geometry.slots_per_mr = (geometry.slots_per_qp * plan->qps + plan->mrs - 1) / plan->mrs;
    }
    geometry.mr_bytes = max_u64(plan->mr_bytes, geometry.slots_per_mr * geometry.slot_bytes);
    if (plan->storm && plan->mr_bytes)
        geometry.mr_bytes = plan->mr_bytes;
    return geometry;
}

uint64_t plan_bytes(const struct plan *plan, uint64_t count)
{
    uint64_t size = 0;

    for (uint64_t i = 0; i < plan->kind_count; i++)
        size +=
            kind_size(&plan->kinds[i]) * ((count + plan->kind_count - 1 - i) / plan->kind_count);
    return size;
}
