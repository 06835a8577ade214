#include "params/qos.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/units.h"

#define MAX_ITEMS 8
#define ITEM_SIZE 24

const char *const qos_keys[QOS_SETTING_COUNT] = {
#define X(name, key) key,
    QOS_SETTINGS(X)
#undef X
};
const char *const qos_trust_names[] = {"pcp", "dscp"};
const char *const qos_algorithm_names[] = {"vendor", "strict", "ets"};

static const char *const expected[QOS_SETTING_COUNT] = {
    [QOS_TRUST] = "pcp or dscp",
    [QOS_DSCP2PRIO] = "set,DSCP,PRIORITY such as set,26,3; del,DSCP,PRIORITY; or flush",
    [QOS_PRIO_TC] = "the class of each of the 8 priorities, such as 0,1,2,3,4,5,6,7",
    [QOS_TSA] = "strict, ets or vendor for each of the 8 classes, with commas between",
    [QOS_TCBW] = "a percentage for each of the 8 classes, such as 50,50,0,0,0,0,0,0",
    [QOS_RATELIMIT] =
        "Gb/s for each of the 8 classes, or 0 for no limit, such as 0,0,0,0,4,0,0,0.5",
};

static uint8_t default_priority(uint32_t dscp)
{
    return dscp / (DSCP_COUNT / QOS_PRIORITIES);
}

struct qos qos_default(void)
{
    struct qos qos = {0};

    for (uint32_t dscp = 0; dscp < DSCP_COUNT; dscp++)
        qos.priority_of_dscp[dscp] = default_priority(dscp);
    return qos;
}

/*
 * Splits a list at its commas. Returns the number of items, or 0 if there are too many, or if an
 * item is empty or too long.
 */
static size_t split(const char *list, char items[MAX_ITEMS][ITEM_SIZE])
{
    for (size_t count = 0; count < MAX_ITEMS; list++) {
        int used = 0;
        char *item = items[count++];

        if (sscanf(list, " %23[^,] %n", item, &used) != 1)
            return 0;
        for (size_t length = strlen(item); length && strchr(" \t", item[length - 1]); length--)
            item[length - 1] = '\0';
        list += used;
        if (*list != ',')
            return *list ? 0 : count;
    }
    return 0;
}

static int parse_name(const char *text, const char *const *names, size_t count, uint8_t *value)
{
    for (*value = 0; *value < count; ++*value) {
        if (strcasecmp(text, names[*value]) == 0)
            return 0;
    }
    return -EINVAL;
}

static int parse_byte(const char *text, uint8_t high, uint8_t *value)
{
    uint64_t count = 0;
    int error = units_parse_count(text, 0, high, &count);

    *value = count;
    return error;
}

/* A bare number or "Gbps" means Gb/s, as in mlnx_qos. Any other unit must be unambiguous. */
static int parse_gbps(const char *text, uint64_t *rate_bps)
{
    char with_unit[ITEM_SIZE + sizeof("Gbit")];
    int length = (int)strspn(text, "0123456789.");
    const char *unit = text + length + strspn(text + length, " ");

    *rate_bps = 0;
    if (strcasecmp(text, "unlimited") == 0 || (*text == '0' && !text[strspn(text, "0.")]))
        return 0;
    if (*unit && strcmp(unit, "Gbps") != 0)
        return units_parse_rate(text, rate_bps);
    snprintf(with_unit, sizeof(with_unit), "%.*sGbit", length, text);
    return units_parse_rate(with_unit, rate_bps);
}

static int parse_class_item(struct qos *qos, enum qos_setting setting, size_t i, const char *text)
{
    switch (setting) {
    case QOS_PRIO_TC:
        return parse_byte(text, QOS_CLASSES - 1, &qos->class_of_priority[i]);
    case QOS_TSA:
        return parse_name(text, qos_algorithm_names, ARRAY_SIZE(qos_algorithm_names),
                          &qos->algorithms[i]);
    case QOS_TCBW:
        return parse_byte(text, 100, &qos->percentages[i]);
    default:
        return parse_gbps(text, &qos->max_rates_bps[i]);
    }
}

/* As on an adapter, a DSCP whose entry is deleted has priority 0. */
static int parse_mapping(struct qos_edit *edit, char items[MAX_ITEMS][ITEM_SIZE])
{
    uint8_t is_set, dscp, priority;

    if (parse_name(items[0], (const char *[]){"del", "set"}, 2, &is_set) ||
        parse_byte(items[1], DSCP_COUNT - 1, &dscp) ||
        parse_byte(items[2], QOS_PRIORITIES - 1, &priority))
        return -EINVAL;
    edit->given_dscps |= UINT64_C(1) << dscp;
    edit->values.priority_of_dscp[dscp] = is_set ? priority : 0;
    return 0;
}

int qos_edit_parse(struct qos_edit *edit, enum qos_setting setting, const char *text,
                   struct reason *reason)
{
    char items[MAX_ITEMS][ITEM_SIZE];
    size_t count = split(text, items);
    bool is_bad = count != (setting == QOS_TRUST ? 1 : setting == QOS_DSCP2PRIO ? 3 : QOS_CLASSES);

    if (setting == QOS_DSCP2PRIO && count == 1 && strcasecmp(items[0], "flush") == 0) {
        edit->given |= 1U << setting;
        edit->given_dscps = UINT64_MAX;
        memset(edit->values.priority_of_dscp, 0, DSCP_COUNT);
        return 0;
    }
    if (!is_bad && setting == QOS_TRUST)
        is_bad =
            parse_name(items[0], qos_trust_names, ARRAY_SIZE(qos_trust_names), &edit->values.trust);
    else if (!is_bad && setting == QOS_DSCP2PRIO)
        is_bad = parse_mapping(edit, items);
    for (size_t i = 0; !is_bad && count == QOS_CLASSES && i < count; i++) {
        is_bad = parse_class_item(&edit->values, setting, i, items[i]);
        if (is_bad && setting == QOS_RATELIMIT)
            return units_refuse_rate(items[i], expected[setting], reason);
    }
    if (is_bad)
        return reason_set(reason, -EINVAL, "give %s", expected[setting]);
    edit->given |= 1U << setting;
    return 0;
}

bool qos_edit_is_valid(const struct qos_edit *edit)
{
    const struct qos *qos = &edit->values;
    bool is_valid = qos->trust <= TRUST_DSCP && edit->given >> QOS_SETTING_COUNT == 0;

    for (uint32_t dscp = 0; dscp < DSCP_COUNT; dscp++)
        is_valid &= qos->priority_of_dscp[dscp] < QOS_PRIORITIES;
    for (uint32_t i = 0; i < QOS_CLASSES; i++)
        is_valid &= qos->class_of_priority[i] < QOS_CLASSES && qos->algorithms[i] <= TSA_ETS &&
                    qos->percentages[i] <= 100 && qos->max_rates_bps[i] <= UNITS_HIGHEST_RATE_BPS;
    return is_valid;
}

void qos_apply(struct qos *qos, const struct qos_edit *edit)
{
    const struct qos *values = &edit->values;

    if (edit->given >> QOS_TRUST & 1)
        qos->trust = values->trust;
    for (uint32_t dscp = 0; dscp < DSCP_COUNT; dscp++) {
        if (edit->given_dscps >> dscp & 1)
            qos->priority_of_dscp[dscp] = values->priority_of_dscp[dscp];
    }
    if (edit->given >> QOS_PRIO_TC & 1)
        memcpy(qos->class_of_priority, values->class_of_priority, sizeof(qos->class_of_priority));
    if (edit->given >> QOS_TSA & 1)
        memcpy(qos->algorithms, values->algorithms, sizeof(qos->algorithms));
    if (edit->given >> QOS_TCBW & 1)
        memcpy(qos->percentages, values->percentages, sizeof(qos->percentages));
    if (edit->given >> QOS_RATELIMIT & 1)
        memcpy(qos->max_rates_bps, values->max_rates_bps, sizeof(qos->max_rates_bps));
}

void qos_edit_extend(struct qos_edit *edit, const struct qos_edit *later)
{
    qos_apply(&edit->values, later);
    edit->given |= later->given;
    edit->given_dscps |= later->given_dscps;
}

int qos_check(const struct qos *qos, struct reason *reason)
{
    uint32_t total = 0;
    bool has_ets = false;

    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        has_ets |= qos->algorithms[i] == TSA_ETS;
        total += qos->algorithms[i] == TSA_ETS ? qos->percentages[i] : 0;
    }
    if (has_ets && total != 100)
        return reason_set(reason, -EINVAL,
                          "tcbw gives the ets classes %u%% together, and they must have 100%%",
                          total);
    return 0;
}

int qos_check_edit(const struct qos *qos, const struct qos_edit *edit, struct reason *reason)
{
    for (uint32_t i = 0; edit->given >> QOS_TCBW & 1 && i < QOS_CLASSES; i++) {
        if (qos->percentages[i] && qos->algorithms[i] != TSA_ETS)
            return reason_set(reason, -EINVAL,
                              "tcbw gives class %u a share, and its tsa is %s; make that ets", i,
                              qos_algorithm_names[qos->algorithms[i]]);
    }
    return qos_check(qos, reason);
}

static int format_gbps(char *to, uint64_t rate_bps)
{
    int length =
        sprintf(to, "%" PRIu64 ".%09" PRIu64, rate_bps / 1000000000, rate_bps % 1000000000);

    while (to[length - 1] == '0')
        length--;
    return length - (to[length - 1] == '.');
}

struct qos_text qos_format(const struct qos *qos, enum qos_setting setting)
{
    struct qos_text out;
    char *end = out.text;

    for (uint32_t i = 0; i < (setting == QOS_TRUST ? 1 : QOS_CLASSES); i++) {
        if (setting == QOS_TRUST)
            end = stpcpy(end, qos_trust_names[qos->trust]);
        else if (setting == QOS_TSA)
            end = stpcpy(end, qos_algorithm_names[qos->algorithms[i]]);
        else if (setting == QOS_RATELIMIT)
            end += format_gbps(end, qos->max_rates_bps[i]);
        else
            end += sprintf(end, "%u",
                           (setting == QOS_TCBW ? qos->percentages : qos->class_of_priority)[i]);
        *end++ = ',';
    }
    end[-1] = '\0';
    return out;
}
