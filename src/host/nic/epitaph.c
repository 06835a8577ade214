#include "host/nic/epitaph.h"

#include "host/nic/engine.h"
#include "host/nic/link.h"

#define LIFE_NS (2 * SECOND)

static struct epitaph *slot_of(struct link *link, uint32_t qp_number)
{
    return &link->epitaphs.slots[qp_number % EPITAPH_SLOTS];
}

void epitaph_write(struct link *link, uint32_t qp_number, const struct heading *heading,
                   const struct packet *answer)
{
    *slot_of(link, qp_number) =
        (struct epitaph){qp_number, link->engine->now_ns + LIFE_NS, *heading, *answer};
}

void epitaph_erase(struct link *link, uint32_t qp_number)
{
    if (slot_of(link, qp_number)->qp_number == qp_number)
        slot_of(link, qp_number)->until_ns = 0;
}

void epitaph_answer(struct link *link, const struct arrived *arrived)
{
    const struct packet *packet = &arrived->packet;
    const struct epitaph *epitaph = slot_of(link, packet->qpn);

    if (epitaph->qp_number != packet->qpn || epitaph->until_ns <= link->engine->now_ns ||
        packet->transport != IBV_QPT_RC || packet->kind.role != ROLE_REQUEST ||
        !(packet->wants_ack || verb_has_response(packet->kind.verb)) ||
        !gid_equals(&epitaph->heading.peer, &arrived->heading->peer) ||
        !tunnel_equals(&epitaph->heading.tunnel, &arrived->heading->tunnel) ||
        (epitaph->answer.syndrome == SYNDROME_ACK && psn_before(epitaph->answer.psn, packet->psn)))
        return;
    if (link_verify(link, arrived->heading, arrived->bytes, arrived->size))
        link->counters.sent_packets +=
            link_send_on_engine(link, &epitaph->heading, &epitaph->answer);
}
