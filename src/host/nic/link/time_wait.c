#include "host/nic/link/time_wait.h"

#include "host/nic/link/link.h"

#define TIME_WAIT_NS (2 * SECOND)

static struct time_wait_entry *slot_of(struct link *link, uint32_t qp_number)
{
    return &link->time_wait.slots[qp_number % TIME_WAIT_SLOTS];
}

void time_wait_enter(struct link *link, uint32_t qp_number, const struct address_vector *av,
                     const struct packet *response)
{
    *slot_of(link, qp_number) =
        (struct time_wait_entry){qp_number, link->engine->now_ns + TIME_WAIT_NS, *av, *response};
}

void time_wait_cancel(struct link *link, uint32_t qp_number)
{
    if (slot_of(link, qp_number)->qp_number == qp_number)
        slot_of(link, qp_number)->until_ns = 0;
}

void time_wait_respond(struct link *link, const struct parsed_packet *parsed)
{
    const struct packet *packet = &parsed->packet;
    const struct time_wait_entry *entry = slot_of(link, packet->qpn);

    if (entry->qp_number != packet->qpn || entry->until_ns <= link->engine->now_ns ||
        packet->transport != transport_peer_type(entry->response.transport) ||
        packet->kind.role != ROLE_REQUEST ||
        !(packet->wants_ack || verb_has_response(packet->kind.verb)) ||
        !gid_equals(&entry->av.peer, &parsed->av->peer) ||
        !tunnel_is_reverse_of(&parsed->av->tunnel, &entry->av.tunnel) ||
        (entry->response.syndrome == SYNDROME_ACK && psn_before(entry->response.psn, packet->psn)))
        return;
    if (link_verify(link, parsed->av, parsed->bytes, parsed->size))
        link->counters.sent_packets += link_send_on_engine(link, &entry->av, &entry->response);
}
