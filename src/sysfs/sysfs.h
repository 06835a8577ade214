/*
 * The layout of the software devices' emulated sysfs and /dev entries. The daemon keeps them as
 * plain files under SYSFS_TREE in its folder, each at the path that the kernel would use. The
 * preload library redirects programs' paths into that tree.
 */
#pragma once

#include <stdio.h>

#include "abi/counters.h"
#include "base/util.h"

#define SYSFS_TREE "fairverbs-tree"

#define SYSFS_CLASS "/sys/class/infiniband"
#define SYSFS_VERBS_CLASS "/sys/class/infiniband_verbs"
#define SYSFS_DEVICES "/sys/devices/virtual/infiniband"
#define SYSFS_NODES "/dev/infiniband"
#define SYSFS_CM_NAME "rdma_cm"
#define SYSFS_PORT "ports/1"

/*
 * A counter's file in the tree is empty. When a program opens the file, the preload supplies the
 * daemon's current value.
 */
struct sysfs_counter {
    const char *folder; /* A subfolder of the port's folder. */
    const char *name;
    size_t offset; /* In struct tenant_counters. */
    uint64_t unit; /* The divisor of the value. */
};

#define SYSFS_OWN_COUNTER(name)                                         \
    {                                                                   \
        "hw_counters", #name, offsetof(struct tenant_counters, name), 1 \
    }

static const struct sysfs_counter sysfs_counters[] = {
    {"counters", "port_xmit_data", offsetof(struct tenant_counters, request_bytes), 4},
    {"counters", "port_rcv_data", offsetof(struct tenant_counters, target_bytes), 4},
    SYSFS_OWN_COUNTER(requests),
    SYSFS_OWN_COUNTER(request_bytes),
    SYSFS_OWN_COUNTER(target_bytes),
    SYSFS_OWN_COUNTER(error_completions),
    SYSFS_OWN_COUNTER(rnr_waits),
    SYSFS_OWN_COUNTER(timeouts),
    /* Aliases under mlx5's names. */
    {"hw_counters", "out_of_buffer", offsetof(struct tenant_counters, dropped_packets), 1},
    {"hw_counters", "rnr_nak_retry_err", offsetof(struct tenant_counters, rnr_waits), 1},
    {"hw_counters", "local_ack_timeout_err", offsetof(struct tenant_counters, timeouts), 1},
    {"hw_counters", "out_of_sequence", offsetof(struct tenant_counters, early_packets), 1},
    {"hw_counters", "duplicate_request", offsetof(struct tenant_counters, repeated_packets), 1},
    {"hw_counters", "roce_adp_retrans", offsetof(struct tenant_counters, resent_packets), 1},
    {"hw_counters", "req_cqe_error", offsetof(struct tenant_counters, error_completions), 1},
    {"hw_counters", "np_cnp_sent", offsetof(struct tenant_counters, sent_cnps), 1},
    {"hw_counters", "rp_cnp_handled", offsetof(struct tenant_counters, received_cnps), 1},
};

static inline uint64_t sysfs_counter_value(const struct sysfs_counter *counter,
                                           const struct tenant_counters *totals)
{
    return *(const uint64_t *)((const char *)totals + counter->offset) / counter->unit;
}

/* Formats a GUID or a GID as sysfs does, in groups of four hexadecimal digits. */
static inline void sysfs_format_identifier(const void *value, size_t size, char *text)
{
    const uint8_t *bytes = value;

    for (size_t i = 0; i < size; i += 2)
        text += sprintf(text, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
}
