#include "tools/netlink/netlink.h"

#include <errno.h>
#include <linux/genetlink.h>
#include <string.h>

#include "base/util.h"

struct answer {
    struct reason *reason;
    uint16_t family; /* From the answer to CTRL_CMD_GETFAMILY. */
    int error;
};

struct nlmsghdr *netlink_begin(struct netlink_buffer *buffer, uint16_t type)
{
    *buffer = (struct netlink_buffer){0};

    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer->bytes);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    return request;
}

struct nlmsghdr *netlink_begin_generic(struct netlink_buffer *buffer, uint16_t family,
                                       uint8_t command, uint8_t version)
{
    struct nlmsghdr *request = netlink_begin(buffer, family);
    struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    header->cmd = command;
    header->version = version;
    return request;
}

static int read_family(const struct nlmsghdr *message, void *target)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, GENL_HDRLEN)
    {
        if (mnl_attr_get_type(attribute) == CTRL_ATTR_FAMILY_ID)
            ((struct answer *)target)->family = mnl_attr_get_u16(attribute);
    }
    return MNL_CB_OK;
}

/* NETLINK_CAP_ACK keeps the request out of this message, so the attributes follow the header. */
static int read_acknowledgement(const struct nlmsghdr *message, void *target)
{
    const struct nlmsgerr *acknowledgement = mnl_nlmsg_get_payload(message);
    struct answer *answer = target;
    const char *text = strerror(-acknowledgement->error);
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, sizeof(*acknowledgement))
    {
        if (mnl_attr_get_type(attribute) == NLMSGERR_ATTR_MSG)
            text = mnl_attr_get_str(attribute);
    }
    answer->error = reason_set(answer->reason, acknowledgement->error, "%s", text);
    return MNL_CB_STOP;
}

/* Returns false, with errno set, if the socket fails. */
static bool exchange(struct mnl_socket *socket, const struct nlmsghdr *request,
                     struct answer *answer)
{
    mnl_cb_t controls[] = {[NLMSG_ERROR] = read_acknowledgement};
    alignas(struct nlmsghdr) char batch[32 * KIB];
    int outcome = MNL_CB_OK, on = 1;

    if (mnl_socket_setsockopt(socket, NETLINK_CAP_ACK, &on, sizeof(on)) ||
        mnl_socket_setsockopt(socket, NETLINK_EXT_ACK, &on, sizeof(on)) ||
        mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return false;
    while (outcome == MNL_CB_OK) {
        ssize_t size = mnl_socket_recvfrom(socket, batch, sizeof(batch));

        if (size < 0)
            return false;
        outcome =
            mnl_cb_run2(batch, size, 0, 0, read_family, answer, controls, ARRAY_SIZE(controls));
    }
    return outcome == MNL_CB_STOP;
}

static int call(int bus, const struct nlmsghdr *request, struct answer *answer)
{
    struct mnl_socket *socket = mnl_socket_open(bus);

    if (!socket || !exchange(socket, request, answer))
        answer->error = reason_set(answer->reason, -errno, "netlink: %s", strerror(errno));
    if (socket)
        mnl_socket_close(socket);
    return answer->error;
}

int netlink_call(int bus, const struct nlmsghdr *request, struct reason *reason)
{
    return call(bus, request, &(struct answer){.reason = reason});
}

int netlink_find_family(const char *name, struct reason *reason)
{
    struct netlink_buffer buffer;
    struct nlmsghdr *request = netlink_begin_generic(&buffer, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 1);
    struct answer answer = {.reason = reason};

    mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, name);

    int error = call(NETLINK_GENERIC, request, &answer);
    if (error == -ENOENT)
        return reason_set(reason, error, "this kernel has no %s", name);
    return error ? error : answer.family;
}
