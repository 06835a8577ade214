#include "tools/inspect/qp_owners.h"

#include <ctype.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <stdlib.h>

/* The kernel's QP types 0 and 1 are the SMI and GSI QPs, which the port itself owns. */
#define FIRST_ORDINARY_TYPE 2
#define BUFFER_BYTES 32768

struct owner_search {
    const struct port_snapshot *port;
    struct qp_owners *owners;
    int64_t device_index;
};

typedef const struct nlattr *attribute_table[RDMA_NLDEV_ATTR_MAX];

static int index_attribute(const struct nlattr *attribute, void *table)
{
    if (mnl_attr_get_type(attribute) < RDMA_NLDEV_ATTR_MAX)
        ((const struct nlattr **)table)[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

static int parse_device(const struct nlmsghdr *message, void *argument)
{
    struct owner_search *search = argument;
    attribute_table device = {0};

    mnl_attr_parse(message, 0, index_attribute, device);
    if (device[RDMA_NLDEV_ATTR_DEV_NAME] && device[RDMA_NLDEV_ATTR_DEV_INDEX] &&
        strcmp(mnl_attr_get_str(device[RDMA_NLDEV_ATTR_DEV_NAME]), search->port->device) == 0)
        search->device_index = mnl_attr_get_u32(device[RDMA_NLDEV_ATTR_DEV_INDEX]);
    return MNL_CB_OK;
}

static void set_name(struct qp_owner *owner, const char *name)
{
    snprintf(owner->name, sizeof(owner->name), "%.*s", (int)strcspn(name, "\n"), name);
    for (char *letter = owner->name; *letter; letter++)
        *letter = (char)(isascii(*letter) && isprint(*letter) ? *letter : '?');
}

/* Adds the QPs to their owner's entry, or to a new entry. Returns false if memory runs out. */
static bool add_qps(struct qp_owners *owners, const struct qp_owner *more)
{
    for (struct qp_owner *each = owners->all; each && each < owners->all + owners->count; each++) {
        if (each->pid == more->pid && (each->pid || strcmp(each->name, more->name) == 0)) {
            each->qps += more->qps;
            return true;
        }
    }

    struct qp_owner *all = reallocarray(owners->all, owners->count + 1, sizeof(*all));
    if (all) {
        all[owners->count++] = *more;
        owners->all = all;
    }
    return all;
}

static int parse_qp(const struct nlattr *entry, void *argument)
{
    const struct owner_search *search = argument;
    struct qp_owner owner = {.qps = 1};
    attribute_table qp = {0};

    mnl_attr_parse_nested(entry, index_attribute, qp);
    /*
     * Skip a QP before INIT, which has no port. Skip a QP in the error state too: it sends nothing,
     * and gates keep such QPs for their own use.
     */
    if (!qp[RDMA_NLDEV_ATTR_PORT_INDEX] || !qp[RDMA_NLDEV_ATTR_RES_TYPE] ||
        !qp[RDMA_NLDEV_ATTR_RES_STATE] ||
        mnl_attr_get_u8(qp[RDMA_NLDEV_ATTR_RES_STATE]) == IBV_QPS_ERR ||
        mnl_attr_get_u32(qp[RDMA_NLDEV_ATTR_PORT_INDEX]) != search->port->number ||
        mnl_attr_get_u8(qp[RDMA_NLDEV_ATTR_RES_TYPE]) < FIRST_ORDINARY_TYPE)
        return MNL_CB_OK;
    if (qp[RDMA_NLDEV_ATTR_RES_PID])
        owner.pid = mnl_attr_get_u32(qp[RDMA_NLDEV_ATTR_RES_PID]);
    set_name(&owner, qp[RDMA_NLDEV_ATTR_RES_KERN_NAME]
                         ? mnl_attr_get_str(qp[RDMA_NLDEV_ATTR_RES_KERN_NAME])
                         : "unknown");
    return add_qps(search->owners, &owner) ? MNL_CB_OK : MNL_CB_ERROR;
}

static int parse_qp_list(const struct nlmsghdr *message, void *search)
{
    attribute_table device = {0};

    mnl_attr_parse(message, 0, index_attribute, device);
    return device[RDMA_NLDEV_ATTR_RES_QP]
               ? mnl_attr_parse_nested(device[RDMA_NLDEV_ATTR_RES_QP], parse_qp, search)
               : MNL_CB_OK;
}

static int dump(struct mnl_socket *socket, uint16_t command, mnl_cb_t parse,
                struct owner_search *search)
{
    _Alignas(struct nlmsghdr) char buffer[BUFFER_BYTES];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    int result = MNL_CB_OK;

    request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    if (search->device_index >= 0)
        mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, search->device_index);
    if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return -errno;
    while (result > MNL_CB_STOP) {
        ssize_t size = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

        result = size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, size, 0, 0, parse, search);
    }
    return result == MNL_CB_ERROR ? -errno : 0;
}

static int list_threads(const struct port_snapshot *port, struct qp_owners *threads)
{
    struct owner_search search = {port, threads, -1};
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC);

    if (!socket)
        return -errno;

    int error = dump(socket, RDMA_NLDEV_CMD_GET, parse_device, &search);
    if (!error)
        error = search.device_index < 0
                    ? -ENODEV
                    : dump(socket, RDMA_NLDEV_CMD_RES_QP_GET, parse_qp_list, &search);
    mnl_socket_close(socket);
    return error;
}

/* The kernel reports the thread that created a QP. Replace the thread with its process. */
static void find_process(struct qp_owner *owner)
{
    char path[32], line[128];

    snprintf(path, sizeof(path), "/proc/%u/status", owner->pid);

    FILE *status = fopen(path, "re");
    if (!status)
        return;
    while (fgets(line, sizeof(line), status)) {
        if (strncmp(line, "Name:\t", strlen("Name:\t")) == 0)
            set_name(owner, line + strlen("Name:\t"));
        if (strncmp(line, "Tgid:", strlen("Tgid:")) == 0)
            owner->pid = strtoul(line + strlen("Tgid:"), NULL, 10);
    }
    fclose(status);
}

static void subtract_gated_qps(const struct status *status, int port, struct qp_owner *owner)
{
    for (uint32_t i = 0; owner->pid && i < status->header.gate_count; i++) {
        if ((int)status->gates[i].port == port && status->gates[i].pid == owner->pid)
            owner->qps -= min_u64(status->gates[i].qps, owner->qps);
    }
}

static int compare_owners(const void *a, const void *b)
{
    uint64_t first = ((const struct qp_owner *)a)->qps, second = ((const struct qp_owner *)b)->qps;

    return (first < second) - (first > second);
}

int qp_owners_find_unmanaged(const struct host_snapshot *snapshot, const struct port_snapshot *port,
                             struct qp_owners *owners)
{
    struct qp_owners threads = {0};

    *owners = (struct qp_owners){0};
    if (!snapshot->status_error && !snapshot->status.header.shows_all)
        return -EPERM;

    int error = list_threads(port, &threads);
    for (size_t i = 0; !error && i < threads.count; i++) {
        find_process(&threads.all[i]);
        error = add_qps(owners, &threads.all[i]) ? 0 : -ENOMEM;
    }
    free(threads.all);
    for (size_t i = 0; i < owners->count; i++)
        subtract_gated_qps(&snapshot->status, port->index, &owners->all[i]);
    if (owners->count)
        qsort(owners->all, owners->count, sizeof(*owners->all), compare_owners);
    while (owners->count && !owners->all[owners->count - 1].qps)
        owners->count--;
    return error;
}
