#include "services/adapter/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>

#include "base/units.h"

int adapter_error(const char *verb, struct reason *reason)
{
    return reason_set(reason, errno ? -errno : -EIO, "%s failed: %s", verb, strerror(errno));
}

static struct ibv_device *find(struct ibv_device **list, int count, const char *wanted)
{
    uint64_t index = 0;

    for (int i = 0; wanted && i < count; i++) {
        if (strcmp(ibv_get_device_name(list[i]), wanted) == 0)
            return list[i];
    }
    return count > 0 && (!wanted || units_parse_count(wanted, 0, count - 1, &index) == 0)
               ? list[index]
               : NULL;
}

bool adapter_exists(const struct adapter_spec *spec)
{
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);
    bool exists = list && find(list, count, spec->device);

    if (list)
        ibv_free_device_list(list);
    return exists;
}

static uint8_t first_active_port(struct ibv_device *device)
{
    struct ibv_context *context = ibv_open_device(device);
    struct ibv_port_attr port;
    uint8_t found = 0;

    if (!context)
        return 0;
    for (uint8_t number = 1; number && !found && !ibv_query_port(context, number, &port); number++)
        found = port.state == IBV_PORT_ACTIVE ? number : 0;
    ibv_close_device(context);
    return found;
}

void adapter_find_active(struct adapter_spec *spec, char name[IBV_SYSFS_NAME_MAX])
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    for (size_t i = 0; list && list[i] && !spec->device; i++) {
        uint8_t port = first_active_port(list[i]);

        if (port) {
            spec->device = memcpy(name, list[i]->name, IBV_SYSFS_NAME_MAX);
            spec->port = port;
        }
    }
    if (list)
        ibv_free_device_list(list);
}

int adapter_rate_gid(const struct ibv_gid_entry *entry, const struct adapter_spec *spec)
{
    const struct in6_addr *address = (const struct in6_addr *)entry->gid.raw;

    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    if (memcmp(&entry->gid, &spec->address, sizeof(entry->gid)) == 0)
        return 5;
    return IN6_IS_ADDR_V4MAPPED(address) ? 4 : IN6_IS_ADDR_LINKLOCAL(address) ? 2 : 3;
}

static int choose_gid(struct adapter *adapter, const struct adapter_spec *spec,
                      struct reason *reason)
{
    struct ibv_gid_entry entry;
    int best = 0;

    for (int i = 0; i < adapter->port.gid_tbl_len && i <= UINT8_MAX; i++) {
        if ((spec->gid_index != ANY_GID && i != spec->gid_index) ||
            ibv_query_gid_ex(adapter->context, spec->port, i, &entry, 0) ||
            adapter_rate_gid(&entry, spec) <= best)
            continue;
        best = adapter_rate_gid(&entry, spec);
        adapter->gid_index = i;
        adapter->gid = entry.gid;
        if (!if_indextoname(entry.ndev_ifindex, adapter->interface))
            *adapter->interface = '\0';
    }
    if (!best)
        return reason_set(reason, -EINVAL, "port %u of %s has no %s; see 'ibv_devinfo -v'",
                          spec->port, adapter->context->device->name,
                          spec->gid_index == ANY_GID ? "GID" : "GID of that index");
    return 0;
}

int adapter_open(struct adapter *adapter, const struct adapter_spec *spec, struct reason *reason)
{
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);
    struct ibv_device *device = list ? find(list, count, spec->device) : NULL;

    *adapter = (struct adapter){.context = device ? ibv_open_device(device) : NULL,
                                .port_number = spec->port};

    int error = adapter->context ? 0
                : device
                    ? adapter_error("ibv_open_device", reason)
                    : reason_set(reason, -ENODEV,
                                 "there is no device %.64s; see 'fairverbs run -- ibv_devices'",
                                 spec->device ? spec->device : "at all");
    if (list)
        ibv_free_device_list(list);
    if (error)
        return error;
    if ((errno = ibv_query_device(adapter->context, &adapter->limits)))
        return adapter_error("ibv_query_device", reason);
    if (ibv_query_port(adapter->context, spec->port, &adapter->port) ||
        adapter->port.state != IBV_PORT_ACTIVE)
        return reason_set(reason, -ENETDOWN, "%s has no active port %u",
                          adapter->context->device->name, spec->port);
    return choose_gid(adapter, spec, reason);
}

uint64_t adapter_link_bps(const struct adapter *adapter)
{
    /* Indexed by the bit that is set in active_width and in active_speed. */
    static const unsigned lanes[] = {1, 4, 8, 12, 2};
    static const unsigned lane_mbps[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    unsigned width = __builtin_ctz(adapter->port.active_width | 1 << (ARRAY_SIZE(lanes) - 1));
    unsigned speed = __builtin_ctz(adapter->port.active_speed | 1 << (ARRAY_SIZE(lane_mbps) - 1));

    return UINT64_C(1000000) * lanes[width] * lane_mbps[speed];
}

int adapter_open_channel(struct rdma_event_channel **channel, struct reason *reason)
{
    if (!(*channel = rdma_create_event_channel()))
        return reason_set(reason, -ENODEV,
                          "there is no RDMA device with rdma_cm (%s); for a software one, start "
                          "this program with 'fairverbs run --'",
                          strerror(errno));
    return fcntl((*channel)->fd, F_SETFL, O_NONBLOCK) ? adapter_error("fcntl", reason) : 0;
}

const char *adapter_explain_bind(int number)
{
    return number == ENODEV || number == EADDRNOTAVAIL ? "no RDMA device has it" : strerror(number);
}
