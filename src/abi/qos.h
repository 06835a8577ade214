/* A software port's traffic classes, in the words of mlnx_qos. Zeroed memory is no edit at all. */
#pragma once

#include "abi/limits.h"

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

/* A change to some of the settings. */
struct qos_edit {
    uint64_t given;       /* A bit for each setting. */
    uint64_t given_dscps; /* `dscp2prio` changes these entries only. */
    struct qos values;
};
