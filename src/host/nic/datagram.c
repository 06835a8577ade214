#include "host/nic/datagram.h"

#include <endian.h>
#include <errno.h>
#include <netinet/ip.h>

#include "abi/transport.h"
#include "host/nic/address.h"
#include "host/nic/loopback.h"

/* What RoCEv2 puts round a payload: UDP, base transport and datagram headers, and a CRC. */
#define OVERHEAD_BYTES (8 + 12 + 8 + 4)
/* A request with this bit in its Q_Key uses its QP's own. */
#define OWN_QKEY 0x80000000

static_assert(GRH_IPV4_OFFSET + sizeof(struct iphdr) == GRH_BYTES, "the header ends the area");

int datagram_find_path(const struct command *command)
{
    const struct ibv_ah_attr *path = &command->request->path;
    const struct context *context = command->context;

    if (!path->is_global || path->port_num != 1 ||
        path->grh.sgid_index >= context->tenant->port->description.gid_count)
        return -EINVAL;
    command->reply->number = address_is_local(context->engine, path);
    return 0;
}

static uint16_t checksum(const struct iphdr *header)
{
    uint16_t words[sizeof(*header) / sizeof(uint16_t)];
    uint32_t sum = 0;

    memcpy(words, header, sizeof(words));
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        sum += words[i];
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

static void write_ipv4_header(uint8_t *area, const union ibv_gid *source, const struct route *route,
                              uint32_t udp_size)
{
    struct iphdr header = {
        .version = IPVERSION,
        .ihl = sizeof(header) / sizeof(uint32_t),
        .tos = route->traffic_class,
        .tot_len = htobe16(sizeof(header) + udp_size),
        .frag_off = htobe16(IP_DF),
        .ttl = route->hop_limit,
        .protocol = IPPROTO_UDP,
    };

    memcpy(&header.saddr, source->raw + GID_IPV4_OFFSET, sizeof(header.saddr));
    memcpy(&header.daddr, route->destination.raw + GID_IPV4_OFFSET, sizeof(header.daddr));
    header.check = checksum(&header);
    memset(area, 0, GRH_IPV4_OFFSET);
    memcpy(area + GRH_IPV4_OFFSET, &header, sizeof(header));
}

static void write_ipv6_header(uint8_t *area, const union ibv_gid *source, const struct route *route,
                              uint32_t udp_size)
{
    struct ibv_grh header = {
        .version_tclass_flow =
            htobe32(6U << 28 | route->traffic_class << 20 | (route->flow_label & FLOW_LABEL_MASK)),
        .paylen = htobe16(udp_size),
        .next_hdr = IPPROTO_UDP,
        .hop_limit = route->hop_limit,
        .sgid = *source,
        .dgid = route->destination,
    };

    memcpy(area, &header, sizeof(header));
}

enum ibv_wc_status datagram_prepare(struct qp *qp)
{
    const struct device_description *device = &qp->context->tenant->port->description;
    const struct send_work *work = &qp->requester.work;
    const struct route *route = &work->route;

    if (work->size > device->traits.mtu_bytes)
        return IBV_WC_LOC_LEN_ERR;
    if (route->source_index >= device->gid_count)
        return IBV_WC_LOC_QP_OP_ERR;

    const union ibv_gid *source = &device->gids[route->source_index];
    uint32_t udp_size = OVERHEAD_BYTES + align_up(work->size, sizeof(uint32_t)) +
                        (work->operation->receive_flags ? sizeof(work->wqe.immediate) : 0);
    if (gid_is_ipv4(source) && gid_is_ipv4(&route->destination))
        write_ipv4_header(qp->datagram, source, route, udp_size);
    else
        write_ipv6_header(qp->datagram, source, route, udp_size);
    qp->requester.next_member = 0;
    return IBV_WC_SUCCESS;
}

/* Returns false if the datagram should be offered again. Any other fate is not the sender's affair.
 */
static bool offer(struct qp *qp, struct qp *receiver)
{
    const struct requester *requester = &qp->requester;
    uint32_t qkey = requester->work.wqe.rkey;
    struct envelope envelope = {
        .source_qpn = qp->number,
        .qkey = qkey & OWN_QKEY ? qp->attributes.qkey : qkey,
        .bytes = qp->datagram,
    };

    qp->context->engine->turn.work += requester->work.size;
    return !loopback_links(qp, receiver) ||
           responder_take_datagram(receiver, &requester->message, &envelope) != VERDICT_CONGESTED;
}

/* One member in each step, so that a large group does not make a long turn. */
static enum verdict offer_to_group(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct engine *engine = qp->context->engine;
    const struct group *group = multicast_find(&engine->groups, &requester->work.route.destination);

    engine->turn.work += sizeof(engine->groups.gids);
    for (; group && requester->next_member < LIMIT_GROUP_MEMBERS; requester->next_member++) {
        struct qp *member = group->members[requester->next_member];

        if (!member)
            continue;
        if (!offer(qp, member))
            return VERDICT_CONGESTED;
        requester->next_member++;
        return VERDICT_UNFINISHED;
    }
    return VERDICT_DONE;
}

static enum verdict deliver(struct qp *qp)
{
    const struct send_work *work = &qp->requester.work;
    uint32_t number = work->wqe.remote_address & QPN_MASK;

    if (gid_is_multicast(&work->route.destination))
        return number == MULTICAST_QPN ? offer_to_group(qp) : VERDICT_DONE;

    struct qp *receiver = work->route.is_local ? qp_find(qp->context->engine, number) : NULL;
    return !receiver || offer(qp, receiver) ? VERDICT_DONE : VERDICT_CONGESTED;
}

enum verdict datagram_send(struct qp *qp, uint32_t *size)
{
    struct requester *requester = &qp->requester;

    if (!requester->has_acted) {
        enum verdict verdict =
            loopback_gather(qp, qp->datagram + GRH_BYTES + requester->offset, size);

        if (verdict != VERDICT_DONE || requester->offset + *size < requester->work.size)
            return verdict;
        requester->has_acted = true;
    }
    /* The last piece counts as sent only once every receiver has had its chance. */
    *size = requester->work.size - requester->offset;
    return deliver(qp);
}
