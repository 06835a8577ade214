#include "host/cm/remote.h"

#include "host/nic/control/address.h"
#include "host/nic/link/tunnel.h"
#include "roce/mad.h"

static struct list *bucket_of_id(struct cm_manager *manager, uint32_t id)
{
    return &manager->by_id[id % CM_REMOTE_BUCKETS];
}

/* The hash is keyed, because other hosts choose these ids and could otherwise fill one bucket. */
static struct list *bucket_of_caller(struct cm_manager *manager, uint32_t id)
{
    return &manager->by_caller[(id * manager->hash_key >> 32) % CM_REMOTE_BUCKETS];
}

static struct cm_id *find_by_id(struct cm_manager *manager, uint32_t wanted)
{
    list_for_each (id, bucket_of_id(manager, wanted), struct cm_id, id_link) {
        if (id->end.id == wanted)
            return id;
    }
    return NULL;
}

void cm_remote_attach(struct cm_id *id, const struct link *link)
{
    struct cm_manager *manager = id->channel->manager;

    id->remote_link = link;
    /*
     * Retransmit early, except a SIDR_REQ: Linux treats a duplicate that crosses its reply as a new
     * request.
     */
    id->end.retries_fast = !id->end.is_datagram;
    while (find_by_id(manager, id->end.id))
        id->end.id = cm_id_random_comm_id();
    list_append(bucket_of_id(manager, id->end.id), &id->id_link);
    if (id->end.is_passive)
        list_append(bucket_of_caller(manager, id->end.remote_id), &id->caller_link);
}

static bool is_from_peer(const struct cm_id *id, const struct cm_arrival *arrival)
{
    return id->remote_link == arrival->link && id->vport.network == arrival->vport.network &&
           (!id->vport.network || gid_equals(&id->vport.address, &arrival->vport.address)) &&
           memcmp(&id->destination.ip, arrival->message.parameters.gid, sizeof(union ibv_gid)) == 0;
}

struct cm_id *cm_remote_find(struct cm_manager *manager, const struct cm_arrival *arrival)
{
    const struct cm_message *message = &arrival->message;

    if (message->destination) {
        struct cm_id *id = find_by_id(manager, message->destination);

        return id && is_from_peer(id, arrival) ? id : NULL;
    }
    list_for_each (id, bucket_of_caller(manager, message->source), struct cm_id, caller_link) {
        if (id->end.remote_id == message->source && is_from_peer(id, arrival))
            return id;
    }
    return NULL;
}

static void send_to(const struct link *link, const struct vport *vport, const void *address,
                    uint8_t traffic_class, const struct cm_message *message)
{
    uint8_t bytes[MANAGEMENT_BYTES];
    union ibv_gid peer;
    struct packet packet = {
        .transport = IBV_QPT_UD,
        .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
        .qpn = MANAGEMENT_QPN,
        .source_qpn = MANAGEMENT_QPN,
        .qkey = MANAGEMENT_QKEY,
        .payload = bytes,
        .size = sizeof(bytes),
    };

    if (message->type == CM_NO_MESSAGE)
        return;
    mad_write(message, bytes);
    memcpy(&peer, address, sizeof(peer));

    struct address_vector av = link_av(link, &peer, traffic_class, ADDRESS_HOP_LIMIT);
    if (vport->network)
        link = tunnel_route(vport, link->overlay, &peer, traffic_class, &av);
    if (link)
        link_send_now(link, &av, &packet);
}

void cm_remote_send(const struct cm_id *id, const struct cm_message *message)
{
    /* The specification has no MRA for a SIDR_REQ. */
    if (message->type != CM_MRA || !id->end.is_datagram)
        send_to(id->remote_link, &id->vport, &id->destination.ip, id->end.local.traffic_class,
                message);
}

void cm_remote_reply(const struct cm_arrival *arrival, const struct cm_message *answer)
{
    const struct cm_parameters *theirs = &arrival->message.parameters;

    send_to(arrival->link, &arrival->vport, theirs->gid, theirs->traffic_class, answer);
}
