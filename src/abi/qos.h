/* A software port's traffic classes, in the words of mlnx_qos. Zeroed memory is no edit at all. */
#pragma once

#include "abi/marking.h"

#define QOS_PRIORITIES 8
#define QOS_CLASSES 8

/* Where a request's priority comes from: its service level, or its DSCP. */
enum qos_trust {
    TRUST_PCP,
    TRUST_DSCP,
};

/* How a class is served. */
enum qos_algorithm {
    TSA_VENDOR, /* As an ETS class with an eighth of the bandwidth. */
    TSA_STRICT, /* Before all lower classes, and all that are not strict. */
    TSA_ETS,
};

struct qos {
    uint8_t trust; /* enum qos_trust */
    uint8_t priority_of_dscp[DSCP_COUNT];
    uint8_t class_of_priority[QOS_PRIORITIES];
    uint8_t algorithms[QOS_CLASSES]; /* enum qos_algorithm */
    uint8_t percentages[QOS_CLASSES];
    uint64_t max_rates_bps[QOS_CLASSES]; /* Zero: none. */
};

/* The settings, and their keys as flags and in the configuration file. */
#define QOS_SETTINGS(X)       \
    X(TRUST, "trust")         \
    X(DSCP2PRIO, "dscp2prio") \
    X(PRIO_TC, "prio_tc")     \
    X(TSA, "tsa")             \
    X(TCBW, "tcbw")           \
    X(RATELIMIT, "ratelimit")

enum qos_setting {
#define X(name, key) QOS_##name,
    QOS_SETTINGS(X)
#undef X
    QOS_SETTING_COUNT,
};

extern const char *const qos_keys[QOS_SETTING_COUNT];
extern const char *const qos_trust_names[2], *const qos_algorithm_names[3];

/* A change to some of the settings. */
struct qos_edit {
    uint64_t given;       /* A bit for each setting. */
    uint64_t given_dscps; /* `dscp2prio` changes these entries only. */
    struct qos values;
};

/* Every priority is in class 0, so that no DSCP or service level gains a tenant anything. */
struct qos qos_default(void);

/* Adds a user's text to an edit. Returns 0, or -EINVAL with the form that was expected. */
int qos_edit_parse(struct qos_edit *edit, enum qos_setting setting, const char *text,
                   struct reason *reason);

/* For the daemon, which trusts no field. */
bool qos_edit_is_valid(const struct qos_edit *edit);

void qos_apply(struct qos *qos, const struct qos_edit *edit);

/* Makes `edit` do what it did, and then what `later` does. */
void qos_edit_extend(struct qos_edit *edit, const struct qos_edit *later);

/* Whether the settings agree with each other. Returns 0, or -EINVAL with the cause. */
int qos_check(const struct qos *qos, struct reason *reason);

/* The same, for what `edit` has just made them. It must also give no share that would be ignored.
 */
int qos_check_edit(const struct qos *qos, const struct qos_edit *edit, struct reason *reason);

struct qos_text {
    char text[QOS_CLASSES * 24];
};

/* As a user would write it. Not for `dscp2prio`, which takes a text for each entry. */
struct qos_text qos_format(const struct qos *qos, enum qos_setting setting);
