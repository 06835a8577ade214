#include "tenant/preload/nldev.h"

#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "sysfs/devices.h"
#include "sysfs/sysfs.h"
#include "tenant/preload/nldev_objects.h"

#define NO_COMMAND RDMA_NLDEV_CMD_UNSPEC
#define NETNS_MODE_SHARED 1

/* Returns the value of a request's 32-bit attribute, or zero if the request has none. */
static uint32_t find_u32(const struct nlmsghdr *request, uint16_t type)
{
    const uint8_t *bytes = (const uint8_t *)request;
    uint32_t value = 0;

    for (size_t offset = NLMSG_HDRLEN; offset + NLA_HDRLEN + sizeof(value) <= request->nlmsg_len;) {
        const struct nlattr *attribute = (const struct nlattr *)(bytes + offset);

        if (attribute->nla_len < NLA_HDRLEN)
            break;
        if ((attribute->nla_type & NLA_TYPE_MASK) == type &&
            attribute->nla_len == NLA_HDRLEN + sizeof(value))
            memcpy(&value, attribute + 1, sizeof(value));
        offset += NLA_ALIGN(attribute->nla_len);
    }
    return value;
}

/* Fills in the query's description. `reply->number` says whether the port is down. */
static int describe(struct nldev_query *query, struct reply *reply)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE, .handle = query->device};
    int error = client_call(query->daemon, &request, NULL, reply, NULL);

    if (!error)
        query->description = reply->device;
    return error;
}

static int put_device(const struct nldev_query *query)
{
    struct netlink_answer *answer = query->answer;

    nldev_start_message(query);
    answer_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, 1); /* Here, the number of ports. */
    answer_put_u64(answer, RDMA_NLDEV_ATTR_CAP_FLAGS, DEVICE_CAPABILITIES);
    answer_put_string(answer, RDMA_NLDEV_ATTR_FW_VERSION, FAIRVERBS_VERSION);
    answer_put_u64(answer, RDMA_NLDEV_ATTR_NODE_GUID, be64toh(query->description.guid));
    answer_put_u64(answer, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(query->description.guid));
    answer_put_u8(answer, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
    answer_put_string(answer, RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
    return 0;
}

/* An injected fault takes a port down for one tenant, so the question is asked as that tenant. */
static int put_port(struct nldev_query *query)
{
    struct netlink_answer *answer = query->answer;
    struct tenant_spec spec;
    struct reason reason;
    struct reply reply;
    int error = tenant_spec_import(&spec, &reason);

    if (error || (error = client_join(query->daemon, &spec, &reason)) ||
        (error = describe(query, &reply)))
        return error;
    nldev_start_message(query);
    answer_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, 1);
    answer_put_u8(answer, RDMA_NLDEV_ATTR_PORT_STATE,
                  reply.number ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
    answer_put_u8(answer, RDMA_NLDEV_ATTR_PORT_PHYS_STATE,
                  reply.number ? PHYSICAL_LINK_DISABLED : PHYSICAL_LINK_UP);

    /* As in the kernel, only an interface of the caller's network namespace is shown. */
    unsigned interface = if_nametoindex(query->description.interface);
    if (interface) {
        answer_put_u32(answer, RDMA_NLDEV_ATTR_NDEV_INDEX, interface);
        answer_put_string(answer, RDMA_NLDEV_ATTR_NDEV_NAME, query->description.interface);
    }
    return 0;
}

static int put_counters(const struct nldev_query *query)
{
    struct netlink_answer *answer = query->answer;
    struct reason reason;
    struct status status;

    /* A dump asks for counters that are bound to QPs or regions, and there are none. */
    if (answer_is_dump(answer))
        return 0;

    int error = client_read_status(query->daemon, &status, &reason);
    if (error)
        return error;
    status_free(&status);
    nldev_start_message(query);
    answer_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, 1);

    size_t table = answer_start_nest(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
    for (size_t i = 0; i < ARRAY_SIZE(sysfs_counters); i++) {
        const struct sysfs_counter *counter = &sysfs_counters[i];

        if (strcmp(counter->folder, "hw_counters") != 0)
            continue;

        size_t entry = answer_start_nest(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);
        answer_put_string(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter->name);
        answer_put_u64(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE,
                       sysfs_counter_value(counter, &status.totals[query->device]));
        answer_end_nest(answer, entry);
    }
    answer_end_nest(answer, table);
    return 0;
}

static int answer_for_device(struct nldev_query *query, uint32_t command)
{
    struct reply reply;

    if (query->daemon < 0)
        return -ENODEV;

    int error = describe(query, &reply);
    if (error || query->port > 1)
        return error && error != -ENODEV ? error : -EINVAL;
    switch (command) {
    case RDMA_NLDEV_CMD_GET:
        return put_device(query);
    case RDMA_NLDEV_CMD_PORT_GET:
        return put_port(query);
    case RDMA_NLDEV_CMD_STAT_GET:
        return put_counters(query);
    case RDMA_NLDEV_CMD_RES_GET:
        return nldev_count_objects(query);
    default:
        return nldev_list_objects(query, command);
    }
}

/* As in sysfs, a real device hides a software device of the same name. */
static void answer_for_all_devices(struct nldev_query *query, uint32_t command)
{
    struct reply reply;

    for (query->device = 0; query->daemon >= 0 && describe(query, &reply) == 0; query->device++) {
        if (!real_port_exists(query->description.name, 1))
            answer_for_device(query, command);
    }
}

static int answer_without_kernel(struct netlink_answer *answer, uint32_t command)
{
    if (command != RDMA_NLDEV_CMD_SYS_GET)
        return -EOPNOTSUPP;
    answer_start_message(answer);
    answer_put_u8(answer, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, NETNS_MODE_SHARED);
    answer_put_u8(answer, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
    return 0;
}

bool nldev_answer(struct netlink_answer *answer, const struct nlmsghdr *request, bool has_kernel)
{
    uint32_t command = RDMA_NL_GET_CLIENT(request->nlmsg_type) == RDMA_NL_NLDEV
                           ? RDMA_NL_GET_OP(request->nlmsg_type)
                           : NO_COMMAND;
    bool is_for_all = answer_is_dump(answer) &&
                      (command == RDMA_NLDEV_CMD_GET || command == RDMA_NLDEV_CMD_RES_GET);
    struct nldev_query query = {
        .answer = answer,
        .device = find_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX) - DEVICE_FIRST_INDEX,
        .port = find_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX),
    };
    struct reason reason;

    if (!is_for_all && (command == NO_COMMAND || query.device >= LIMIT_DEVICES)) {
        if (!has_kernel)
            answer_finish(answer, answer_without_kernel(answer, command));
        return has_kernel;
    }
    query.daemon = client_connect(&reason);
    if (is_for_all)
        answer_for_all_devices(&query, command);
    if (!is_for_all || !has_kernel)
        answer_finish(answer, is_for_all ? 0 : answer_for_device(&query, command));
    if (query.daemon >= 0)
        close(query.daemon);
    return is_for_all && has_kernel;
}
