/*
 * The traffic classes of a software port, in the terms of mlnx_qos. `fairverbs qos` sends edits,
 * and the daemon replies with the resulting settings.
 */
#pragma once

#include "abi/limits.h"

#define QOS_PRIORITIES 8
#define QOS_CLASSES 8

/* The source of a request's priority: its service level, or its DSCP. */
enum qos_trust {
    TRUST_PCP,
    TRUST_DSCP,
};

/* A class's transmission selection algorithm. */
enum qos_algorithm {
    TSA_VENDOR, /* Served like an ETS class with an eighth of the bandwidth. */
    TSA_STRICT, /* Served before lower strict classes, and before all other classes. */
    TSA_ETS,
};

struct qos {
    uint8_t trust; /* enum qos_trust */
    uint8_t priority_of_dscp[DSCP_COUNT];
    uint8_t class_of_priority[QOS_PRIORITIES];
    uint8_t algorithms[QOS_CLASSES];     /* enum qos_algorithm */
    uint8_t percentages[QOS_CLASSES];    /* Each ETS class's share of the bandwidth. */
    uint64_t max_rates_bps[QOS_CLASSES]; /* Zero: no limit. */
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

/* A change to some of the settings. A zeroed edit changes nothing. */
struct qos_edit {
    uint64_t given;       /* A bit for each enum qos_setting that the edit changes. */
    uint64_t given_dscps; /* A bit for each entry of `priority_of_dscp` that the edit changes. */
    struct qos values;
};
