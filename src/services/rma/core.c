#include "services/rma/core.h"

#include "services/datagram/options.h"

/* How long a key may stay cached after its operation. */
#define KEY_LIFE_NS (100 * MILLISECOND)
/* New requests leave this much of the send queue for answers. */
#define ANSWERS_ROOM (PACKET_IO_DEPTH / 2)

int rma_resolve_options(struct fv_rma_options *options, struct reason *reason)
{
    int error = 0;

    RESOLVE_OPTION(options, traffic_class, 0, 0, UINT8_MAX);
    RESOLVE_OPTION(options, peer_timeout_ns, 5 * SECOND, 10 * MILLISECOND, 3600 * SECOND);
    RESOLVE_OPTION(options, spin_ns, 200 * MICROSECOND, 1, UINT64_MAX);
    RESOLVE_OPTION(options, local_delay_ns, 100 * MICROSECOND, MICROSECOND, SECOND);
    RESOLVE_OPTION(options, remote_delay_ns, 200 * MICROSECOND, MICROSECOND, SECOND);
    RESOLVE_OPTION(options, max_regions, 1024, 1, 1 << 24);
    RESOLVE_OPTION(options, max_commands, 256, 1, 1 << 16);
    RESOLVE_OPTION(options, window_packets, 128, PROTOCOL_MAX_REPLIES, 1 << 13);
    RESOLVE_OPTION(options, receive_depth, 8 * (uint64_t)options->window_packets,
                   2 * (uint64_t)options->window_packets, 1 << 16);
    return error;
}

bool rma_open(struct rma_core *core, struct cipher *cipher, const struct rma_packet *packet)
{
    bool is_authentic = cipher && ciphers_open(&core->ciphers, cipher, packet, core->scratch);

    core->stats.unauthentic_packets += !is_authentic;
    return is_authentic;
}

void rma_set_timer(struct rma_core *core, struct rma_slot *slot, uint64_t due_ns)
{
    heap_remove(&core->timers, &slot->timer);
    slot->timer.key = due_ns;
    heap_insert(&core->timers, &slot->timer);
}

void rma_retire(struct rma_core *core, struct rma_slot *slot)
{
    window_leave(&core->window, slot);
    heap_remove(&core->timers, &slot->timer);
    WIPE(slot->key);
    slot->stage = STAGE_OVER;
}

static bool is_well_formed(const struct rma_core *core, const struct rma_packet *packet)
{
    const struct rma_header *header = &packet->header;

    return header->kind >= RMA_REQUEST && header->kind <= RMA_REFUSAL &&
           rma_is_operation(header->operation) && header->service_class < FV_RMA_CLASSES &&
           header->size <= FV_RMA_MAX_COMMAND_SIZE &&
           header->packet_bytes >= RMA_MIN_PACKET_BYTES &&
           header->packet_bytes + RMA_OVERHEAD_BYTES <= core->io->own.mtu_bytes &&
           packet->payload_size <=
               (header->kind == RMA_SUPPLY || header->kind == RMA_DATA ? header->packet_bytes : 0);
}

static void receive(struct protocol *protocol, const struct datagram *datagram, uint64_t now_ns)
{
    struct rma_core *core = container_of(protocol, struct rma_core, protocol);
    struct rma_packet packet;

    core->now_ns = now_ns;
    core->stats.received_packets++;
    if (datagram->size < RMA_OVERHEAD_BYTES) {
        core->stats.malformed_packets++;
        return;
    }
    memcpy(&packet.header, datagram->bytes, sizeof(packet.header));
    memcpy(&packet.tag, datagram->bytes + sizeof(packet.header), sizeof(packet.tag));
    packet.from = &datagram->from;
    packet.payload = datagram->bytes + RMA_OVERHEAD_BYTES;
    packet.payload_size = datagram->size - RMA_OVERHEAD_BYTES;
    if (packet.header.version != RMA_VERSION)
        core->stats.wrong_version_packets++;
    else if (!is_well_formed(core, &packet))
        core->stats.malformed_packets++;
    else if (packet.header.kind == RMA_REQUEST)
        target_take_request(core, &packet);
    else if (packet.header.kind == RMA_SUPPLY)
        target_take_supply(core, &packet);
    else
        command_take_answer(core, &packet);
    /* The endpoint checks the send queue's room before the next datagram, and sees no outbox. */
    if (outbox_room(core) < PROTOCOL_MAX_REPLIES)
        outbox_flush(core);
}

static uint64_t first_timer_ns(const struct rma_core *core)
{
    return core->timers.least ? core->timers.least->key : NEVER;
}

/*
 * After a stall, the loop finds timers overdue while their answers wait in the receive queue. So
 * timers expire only once that queue has run dry, or a whole queue's depth has been processed.
 */
static bool may_expire(struct rma_core *core)
{
    uint64_t received = core->stats.received_packets;
    bool is_drained =
        core->is_overdue && (received == core->received_by_last ||
                             received - core->received_by_first >= core->io->receive_depth);

    if (!core->is_overdue)
        core->received_by_first = received;
    core->received_by_last = received;
    core->is_overdue = !is_drained && first_timer_ns(core) <= core->now_ns;
    return is_drained;
}

static void expire(struct rma_core *core)
{
    while (first_timer_ns(core) <= core->now_ns) {
        struct rma_slot *slot = container_of(core->timers.least, struct rma_slot, timer);

        (slot->is_incoming ? target_expire : command_expire)(core, slot);
    }
}

static void dispatch(struct rma_core *core)
{
    struct rma_slot *slot;

    while (outbox_room(core) > ANSWERS_ROOM && (slot = window_admit(&core->window)))
        (slot->is_incoming ? target_fetch : command_issue)(core, slot);
}

static void age_keys(struct rma_core *core)
{
    if (core->now_ns >= core->forget_ns) {
        ciphers_forget(&core->ciphers);
        core->forget_ns = NEVER;
    } else if (core->ciphers.holds_keys && core->forget_ns == NEVER) {
        core->forget_ns = core->now_ns + KEY_LIFE_NS;
    }
}

static bool advance(struct protocol *protocol, uint64_t now_ns)
{
    struct rma_core *core = container_of(protocol, struct rma_core, protocol);

    core->now_ns = now_ns;
    if (may_expire(core))
        expire(core);

    bool has_called_back = transfers_call_back(core) || core->commands.has_new_completions;
    core->commands.has_new_completions = false;
    transfers_issue(core);
    dispatch(core);
    outbox_flush(core);
    age_keys(core);
    core->is_due = !list_is_empty(&core->transfers.finished);
    return has_called_back;
}

static uint64_t deadline_ns(const struct protocol *protocol)
{
    const struct rma_core *core = container_of(protocol, struct rma_core, protocol);

    return core->is_due ? 0
                        : min_u64(min_u64(first_timer_ns(core), core->forget_ns),
                                  transfers_deadline_ns(&core->transfers));
}

int rma_init(struct rma_core *core, const struct fv_rma_options *options, struct packet_io *io,
             const struct rma_seed *seed)
{
    core->protocol = (struct protocol){.receive = receive, advance, deadline_ns};
    core->io = io;
    core->options = *options;
    core->forget_ns = NEVER;
    window_init(&core->window, options->window_packets);
    transfers_init(&core->transfers, options->max_commands);
    return commands_init(&core->commands, options->max_commands, seed->first_command) ||
                   target_init(&core->target, options, seed->first_ticket) ||
                   !ciphers_init(&core->ciphers, &seed->incarnations)
               ? -ENOMEM
               : 0;
}

void rma_stop(struct rma_core *core, int status)
{
    core->failure = core->failure ? core->failure : status;
    list_for_each (peer, &core->transfers.peers, struct fv_rma_peer, link)
        peer_cancel(peer, status);
}

void rma_destroy(struct rma_core *core)
{
    transfers_destroy(core);
    slots_destroy(&core->commands.slots);
    target_destroy(&core->target);
    ciphers_destroy(&core->ciphers);
    WIPE(core->outbox);
    WIPE(core->scratch);
}
