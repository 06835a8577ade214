/* The options of `fairverbs qos`, shared by its code for software devices and real adapters. */
#pragma once

#include <net/if.h>

#include "abi/protocol.h"

/* The options of mlnx_qos that apply only to a real adapter. */
#define ADAPTER_SETTINGS(X)                   \
    X(PFC, "f,", "pfc", "LIST")               \
    X(DCBX, "d,", "dcbx", "fw|os")            \
    X(DEFLTPRIO, "", "defltprio", "set,N")    \
    X(CABLE_LEN, "", "cable_len", "METRES")   \
    X(PRIO2BUFFER, "", "prio2buffer", "LIST") \
    X(BUFFER_SIZE, "", "buffer_size", "LIST")

enum adapter_setting {
#define X(name, ...) ADAPTER_##name,
    ADAPTER_SETTINGS(X)
#undef X
    ADAPTER_SETTING_COUNT,
};

extern const char *const adapter_keys[ADAPTER_SETTING_COUNT];

struct qos_options {
    char device[LIMIT_NAME_SIZE]; /* A device or an interface. Empty: the first software device. */
    struct qos_request request;
    const char *for_adapter[ADAPTER_SETTING_COUNT]; /* Letters, digits and commas; or NULL. */
    bool shows_all_classes, as_json;
};

/* Prints the mlnx_qos and dcb commands that apply the options to a real adapter. */
void qos_print_adapter_lines(const struct qos_options *options, const char *interface);
