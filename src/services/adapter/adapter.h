/*
 * Chooses and opens the device, port and GID that one of the project's own verbs programs uses. The
 * functions keep no state of their own.
 */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "base/log.h"

#define ANY_GID (-1)

/* The user's choice of device, port and GID. */
struct adapter_spec {
    const char *device; /* A name or an index. NULL: the first. */
    uint8_t port;
    int gid_index;
    /* With ANY_GID, prefer the RoCEv2 GID of this address. Zero: no preference. */
    union ibv_gid address;
};

struct adapter {
    struct ibv_context *context;
    struct ibv_device_attr limits;
    struct ibv_port_attr port;
    uint8_t port_number, gid_index;
    union ibv_gid gid;
    char interface[IF_NAMESIZE]; /* The GID's network interface, or empty. */
};

/* Scores a GID, from 1 up. The first GID with the highest score is the one to use. */
int adapter_rate_gid(const struct ibv_gid_entry *entry, const struct adapter_spec *spec);

/* Whether libibverbs lists the device. */
bool adapter_exists(const struct adapter_spec *spec);

/*
 * Points `spec` at the first active port of any device, if there is one. `name` is the storage for
 * the device's name.
 */
void adapter_find_active(struct adapter_spec *spec, char name[IBV_SYSFS_NAME_MAX]);

/* Returns 0, or a negative errno with the cause. */
int adapter_open(struct adapter *adapter, const struct adapter_spec *spec, struct reason *reason);

/* The link rate that the port reports. */
uint64_t adapter_link_bps(const struct adapter *adapter);

/* A hardware vendor's ID is an OUI from the IEEE. A software device's is locally administered. */
static inline bool adapter_is_software(const struct adapter *adapter)
{
    return adapter->limits.vendor_id & 0x020000;
}

/* Opens a non-blocking rdma_cm event channel. Returns 0, or a negative errno with the cause. */
int adapter_open_channel(struct rdma_event_channel **channel, struct reason *reason);

/* Describes an errno of rdma_bind_addr(). */
const char *adapter_explain_bind(int number);

/* Sets `reason` to say that the call `verb` failed with errno. Returns a negative errno. */
int adapter_error(const char *verb, struct reason *reason);
