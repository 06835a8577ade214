/* The device that a verbs program of ours uses, and its address there. */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "base/log.h"

#define ANY_GID (-1)

/* What a user says of it. */
struct site {
    const char *device; /* A name or an index. NULL: the first. */
    uint8_t port;
    int gid_index;
    /* With ANY_GID, the RoCEv2 GID of this address is best. Zero: none is. */
    union ibv_gid address;
};

struct adapter {
    struct ibv_context *context;
    struct ibv_device_attr limits;
    struct ibv_port_attr port;
    uint8_t port_number, gid_index;
    union ibv_gid gid;
    char interface[IF_NAMESIZE]; /* Empty if the GID has none. */
};

/* How well a GID suits: at least 1, and the first of the highest is the one to use. */
int adapter_rate_gid(const struct ibv_gid_entry *entry, const struct site *site);

/* Whether libibverbs lists it. */
bool adapter_exists(const struct site *site);

/* Leads `site` to the first active port of any device, if there is one, keeping its name there. */
void adapter_find_active(struct site *site, char name[IBV_SYSFS_NAME_MAX]);

/* Returns 0, or a negative errno with the cause. */
int adapter_open(struct adapter *adapter, const struct site *site, struct reason *reason);

/* What the port says of its speed. */
uint64_t adapter_link_bps(const struct adapter *adapter);

/* An adapter's vendor has an OUI from the IEEE, and not one that is locally administered. */
static inline bool adapter_is_software(const struct adapter *adapter)
{
    return adapter->limits.vendor_id & 0x020000;
}

/* An rdma_cm channel that does not block. Returns 0, or a negative errno with the cause. */
int adapter_open_channel(struct rdma_event_channel **channel, struct reason *reason);

/* Why rdma_cm would not take an address. */
const char *adapter_explain_bind(int number);

/* Says that a verb has failed, by errno. Returns a negative one. */
int adapter_blame(const char *verb, struct reason *reason);
