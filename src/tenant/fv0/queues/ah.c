#include "tenant/fv0/queues/ah.h"

#include <endian.h>
#include <netinet/ip.h>
#include <stdlib.h>

#include "abi/transport.h"
#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/common/system.h"

uint32_t ah_rate_mbps(const struct ibv_ah_attr *path)
{
    int mbps = SYSTEM(ibv_rate_to_mbps)(path->static_rate);

    return mbps > 0 ? mbps : 0;
}

bool ah_uses_pd(const struct ibv_pd *pd)
{
    list_for_each (ah, &soft_context_of(pd->context)->ahs, struct soft_ah, link) {
        if (ah->verbs.pd == pd)
            return true;
    }
    return false;
}

struct ibv_ah *soft_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
    struct soft_context *context = soft_context_of(pd->context);
    struct soft_ah *ah = malloc(sizeof(*ah));
    struct reply reply;

    if (!ah)
        return NULL;
    *ah = (struct soft_ah){
        .verbs = {.context = pd->context, .pd = pd},
        .route = {.destination = path->grh.dgid,
                  .flow_label = path->grh.flow_label,
                  .rate_mbps = ah_rate_mbps(path),
                  .source_index = path->grh.sgid_index,
                  .hop_limit = path->grh.hop_limit,
                  .traffic_class = path->grh.traffic_class,
                  .service_level = path->sl},
    };
    process_lock();
    int error =
        context_call(context, &(struct request){.type = REQUEST_FIND_PATH, .path = *path}, &reply);
    if (!error) {
        ah->route.is_local = reply.number;
        list_append(&context->ahs, &ah->link);
    }
    process_unlock();
    if (!error)
        return &ah->verbs;
    free(ah);
    return null_with_errno(error);
}

int soft_destroy_ah(struct ibv_ah *verbs)
{
    struct soft_ah *ah = soft_ah_of(verbs);

    process_lock();
    list_remove(&ah->link);
    process_unlock();
    free(ah);
    return 0;
}

/*
 * Parses the GRH area of a received datagram into the route for a reply, and the address that the
 * datagram was sent to. Before an IPv4 header the engine writes zeros, so IPv4 is never taken for
 * IPv6.
 */
static int read_header(const void *area, struct ibv_global_route *reply_route,
                       union ibv_gid *destination)
{
    struct ibv_grh ipv6;
    struct iphdr ipv4;

    memcpy(&ipv6, area, sizeof(ipv6));
    memcpy(&ipv4, (const uint8_t *)area + GRH_IPV4_OFFSET, sizeof(ipv4));

    uint32_t first_word = be32toh(ipv6.version_tclass_flow);
    if (first_word >> 28 == 6) {
        *reply_route = (struct ibv_global_route){.dgid = ipv6.sgid,
                                                 .flow_label = first_word & FLOW_LABEL_MASK,
                                                 .hop_limit = ipv6.hop_limit,
                                                 .traffic_class = first_word >> 20};
        *destination = ipv6.dgid;
        return 0;
    }
    *reply_route = (struct ibv_global_route){
        .dgid = gid_from_ipv4(ipv4.saddr), .hop_limit = ipv4.ttl, .traffic_class = ipv4.tos};
    *destination = gid_from_ipv4(ipv4.daddr);
    return ipv4.version == IPVERSION ? 0 : -EPROTONOSUPPORT;
}

/*
 * Returns the GID index from which to reply. A datagram may arrive at an address of the host that
 * is not in the GID table, and the first GID of the same family is then used.
 */
static int find_source(const struct device_description *device, const union ibv_gid *destination)
{
    int same_family = -ENOENT;

    for (int i = 0; i < (int)device->gid_count; i++) {
        if (memcmp(&device->gids[i], destination, sizeof(*destination)) == 0)
            return i;
        if (same_family < 0 && gid_is_ipv4(&device->gids[i]) == gid_is_ipv4(destination))
            same_family = i;
    }
    return same_family;
}

int soft_init_ah_from_wc(struct ibv_context *verbs, uint8_t port, struct ibv_wc *completion,
                         struct ibv_grh *header, struct ibv_ah_attr *path)
{
    union ibv_gid destination;

    *path = (struct ibv_ah_attr){.port_num = port};
    if (!(completion->wc_flags & IBV_WC_GRH))
        return 0;

    int error = read_header(header, &path->grh, &destination);
    if (error || gid_is_multicast(&destination))
        return minus_one_with_errno(error ? error : -EINVAL);

    int index = find_source(&soft_context_of(verbs)->description, &destination);
    if (index < 0)
        return minus_one_with_errno(index);
    path->grh.sgid_index = index;
    path->is_global = true;
    return 0;
}

struct ibv_ah *soft_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *completion,
                                      struct ibv_grh *header, uint8_t port)
{
    struct ibv_ah_attr path;

    return soft_init_ah_from_wc(pd->context, port, completion, header, &path)
               ? NULL
               : soft_create_ah(pd, &path);
}
