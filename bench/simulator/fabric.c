/*
 * A discrete-event simulation with two heaps: one of packets and one of nodes' wake-ups. A packet
 * has two events. It leaves its sender once the uplink has serialized it, and then meets loss,
 * duplication and the switch's queue. It arrives after the downlink has serialized it and the
 * propagation delay has passed.
 */
#include "bench/simulator/fabric.h"

#include <stdlib.h>

#define FRAMING_BYTES 90 /* The overhead of RoCEv2 on Ethernet, with the inter-frame gap. */
#define STEP_NS 200      /* The time between two iterations of a node's event loop. */
#define BATCH 32

struct fabric_packet {
    /* When the packet leaves `sender`, or if that is NULL when it arrives. */
    struct heap_node event;
    struct list link; /* In the sender's `leaving`, or in the receiver's `inbox`. */
    struct node *sender;
    struct endpoint_address to;
    struct zero_copy zero_copy;
    struct datagram datagram;
    uint8_t bytes[];
};

void fabric_init(struct fabric *fabric, uint32_t seed)
{
    *fabric = (struct fabric){.link_bps = 25e9,
                              .delay_ns = 2 * MICROSECOND,
                              .now_ns = SECOND,
                              .random = {0x330e, seed, seed >> 16}};
}

uint64_t fabric_random(struct fabric *fabric, uint64_t limit)
{
    return (uint64_t)(erand48(fabric->random) * (double)limit);
}

static bool happens(struct fabric *fabric, double probability)
{
    return probability > 0 && erand48(fabric->random) < probability;
}

static struct fabric_packet *create_packet(const struct endpoint_address *from, uint32_t size)
{
    struct fabric_packet *packet = malloc(sizeof(*packet) + size);

    if (!packet)
        abort(); /* Continuing would add a loss that the seed did not choose. */
    *packet = (struct fabric_packet){.datagram = {*from, size, packet->bytes}};
    list_init(&packet->link);
    return packet;
}

static struct fabric_packet *copy_to_packet(const struct datagram *datagram)
{
    struct fabric_packet *packet = create_packet(&datagram->from, datagram->size);

    memcpy(packet->bytes, datagram->bytes, datagram->size);
    return packet;
}

static void schedule(struct fabric *fabric, struct fabric_packet *packet, uint64_t due_ns)
{
    packet->event.key = due_ns;
    heap_insert(&fabric->packets, &packet->event);
}

static uint64_t wire_ns(uint64_t rate_bps, uint64_t bytes)
{
    return (bytes + FRAMING_BYTES) * 8 * SECOND / rate_bps;
}

static uint8_t *send_datagram(struct packet_io *io, const struct endpoint_address *to,
                              uint32_t size, const struct zero_copy *zero_copy)
{
    struct node *node = container_of(io, struct node, io);
    struct fabric *fabric = node->fabric;
    struct fabric_packet *packet =
        create_packet(&io->own.address, size + (zero_copy ? zero_copy->size : 0));

    if (!packet_io_room(io) || packet->datagram.size > io->own.mtu_bytes)
        abort(); /* The core has broken the carrier's contract. */
    packet->sender = node;
    packet->to = *to;
    packet->zero_copy = zero_copy ? *zero_copy : packet->zero_copy;
    io->sent++;
    node->uplink_free_ns = max_u64(node->uplink_free_ns, fabric->now_ns) +
                           wire_ns(fabric->link_bps, packet->datagram.size);
    list_append(&node->leaving, &packet->link);
    schedule(fabric, packet, node->uplink_free_ns);
    return packet->bytes;
}

static void wake(struct node *node, uint64_t due_ns)
{
    due_ns = max_u64(due_ns, node->paused_until_ns);
    if (due_ns == NEVER || (heap_holds(&node->wake) && node->wake.key <= due_ns))
        return;
    heap_remove(&node->fabric->wakes, &node->wake);
    node->wake.key = due_ns;
    heap_insert(&node->fabric->wakes, &node->wake);
}

static struct node *find_node(const struct fabric *fabric, const struct endpoint_address *place)
{
    struct node *node = place->gid[15] < fabric->node_count ? fabric->nodes[place->gid[15]] : NULL;

    return node && endpoint_address_equals(&node->io.own.address, place) ? node : NULL;
}

static void cross_switch(struct fabric *fabric, struct fabric_packet *packet)
{
    struct node *node = find_node(fabric, &packet->to);

    if (!node || happens(fabric, fabric->impairments.loss)) {
        free(packet);
        return;
    }

    uint64_t downlink_bps = stricter(node->downlink_bps, fabric->link_bps);
    uint64_t start_ns = max_u64(node->downlink_free_ns, fabric->now_ns);
    if (fabric->queue_bytes &&
        start_ns - fabric->now_ns > wire_ns(downlink_bps, fabric->queue_bytes)) {
        node->dropped++;
        free(packet);
        return;
    }
    node->downlink_free_ns = start_ns + wire_ns(downlink_bps, packet->datagram.size);

    uint64_t late_ns = happens(fabric, fabric->impairments.reordering)
                           ? fabric_random(fabric, fabric->impairments.reordering_ns)
                           : 0;
    schedule(fabric, packet, node->downlink_free_ns + fabric->delay_ns + late_ns);
}

/*
 * The sender's zero-copy buffer is read only here, as late as a device may read it, so that a core
 * which reuses the buffer too early is caught.
 */
static void leave_sender(struct fabric *fabric, struct fabric_packet *packet)
{
    if (packet->zero_copy.size)
        memcpy(packet->bytes + packet->datagram.size - packet->zero_copy.size,
               packet->zero_copy.bytes, packet->zero_copy.size);
    packet->sender->io.completed++;
    wake(packet->sender, fabric->now_ns + STEP_NS);
    packet->sender = NULL;
    list_remove(&packet->link);
    if (happens(fabric, fabric->impairments.duplication)) {
        struct fabric_packet *duplicate = copy_to_packet(&packet->datagram);

        duplicate->to = packet->to;
        cross_switch(fabric, duplicate);
    }
    cross_switch(fabric, packet);
}

static void receive(struct node *node, struct fabric_packet *packet)
{
    if (node->waiting == node->io.receive_depth) {
        node->dropped++;
        free(packet);
        return;
    }
    node->waiting++;
    list_append(&node->inbox, &packet->link);
    wake(node, node->fabric->now_ns + STEP_NS);
}

static void arrive(struct fabric *fabric, struct fabric_packet *packet)
{
    struct node *node = find_node(fabric, &packet->to);

    if (node && node->protocol && (!fabric->tap || fabric->tap(fabric, node, &packet->datagram)))
        receive(node, packet);
    else
        free(packet);
}

void node_inject(struct node *node, const struct datagram *datagram)
{
    receive(node, copy_to_packet(datagram));
}

static bool can_receive(const struct node *node)
{
    return node->waiting && packet_io_room(&node->io) >= PROTOCOL_MAX_REPLIES;
}

static void run_node(struct node *node)
{
    struct protocol *protocol = node->protocol;
    uint64_t now_ns = node->fabric->now_ns;
    struct list taken;

    list_init(&taken);
    for (size_t i = 0; i < BATCH && can_receive(node); i++) {
        struct fabric_packet *packet = list_first(&node->inbox, struct fabric_packet, link);

        list_remove(&packet->link);
        list_append(&taken, &packet->link);
        node->waiting--;
        if (protocol->prefetch)
            protocol->prefetch(protocol, &packet->datagram, 1);
        protocol->receive(protocol, &packet->datagram, now_ns);
    }
    protocol->advance(protocol, now_ns);
    list_for_each (packet, &taken, struct fabric_packet, link)
        free(packet);
    wake(node, max_u64(now_ns + STEP_NS, can_receive(node) ? 0 : protocol->deadline_ns(protocol)));
}

static uint64_t due_ns(const struct heap *heap)
{
    return heap->least ? heap->least->key : NEVER;
}

void fabric_run(struct fabric *fabric, uint64_t duration_ns)
{
    uint64_t end_ns = fabric->now_ns + duration_ns, next_ns;

    for (uint32_t i = 0; i < fabric->node_count; i++)
        wake(fabric->nodes[i], fabric->now_ns);
    while ((next_ns = min_u64(due_ns(&fabric->packets), due_ns(&fabric->wakes))) <= end_ns) {
        fabric->now_ns = next_ns;
        if (due_ns(&fabric->packets) == next_ns) {
            struct fabric_packet *packet =
                container_of(fabric->packets.least, struct fabric_packet, event);

            heap_remove(&fabric->packets, &packet->event);
            (packet->sender ? leave_sender : arrive)(fabric, packet);
            continue;
        }

        struct node *node = container_of(fabric->wakes.least, struct node, wake);
        heap_remove(&fabric->wakes, &node->wake);
        if (node->paused_until_ns > next_ns)
            wake(node, 0);
        else if (node->protocol)
            run_node(node);
    }
    fabric->now_ns = end_ns;
}

static void choose_incarnation(struct node *node)
{
    node->io.own.incarnation = fabric_random(node->fabric, UINT64_C(1) << 48) << 16 | 1;
}

void fabric_add(struct fabric *fabric, struct node *node, uint32_t mtu_bytes,
                uint32_t receive_depth)
{
    node->io = (struct packet_io){
        .send = send_datagram,
        .own = {{.gid[15] = fabric->node_count, .qpn = 2}, .mtu_bytes = mtu_bytes},
        .receive_depth = receive_depth,
        .link_bps = fabric->link_bps};
    node->fabric = fabric;
    list_init(&node->leaving);
    list_init(&node->inbox);
    choose_incarnation(node);
    fabric->nodes[fabric->node_count++] = node;
}

void node_crash(struct node *node)
{
    list_append_all(&node->inbox, &node->leaving);
    list_for_each (packet, &node->inbox, struct fabric_packet, link) {
        heap_remove(&node->fabric->packets, &packet->event);
        free(packet);
    }
    list_init(&node->inbox);
    node->waiting = 0;
    node->protocol = NULL;
    node->io.completed = node->io.sent;
    choose_incarnation(node);
}

void fabric_destroy(struct fabric *fabric)
{
    for (uint32_t i = 0; i < fabric->node_count; i++)
        node_crash(fabric->nodes[i]);
    for (struct heap_node *event; (event = fabric->packets.least);) {
        heap_remove(&fabric->packets, event);
        free(container_of(event, struct fabric_packet, event));
    }
}
