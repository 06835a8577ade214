#include "services/rma_world.h"

struct world world;

static bool record(struct fabric *fabric, struct node *to, const struct datagram *datagram)
{
    struct seen *seen = &world.seen[world.seen_count++ % MAX_SEEN];

    (void)fabric;
    seen->to = to;
    seen->datagram = *datagram;
    memcpy(seen->bytes, datagram->bytes, datagram->size);
    return !(world.held_kinds >> seen->header.kind & 1);
}

void world_restart_target(void)
{
    rma_node_kill(&world.target);
    REQUIRE(!rma_node_start(&world.target, world.options));
    REQUIRE(!target_expose(&world.target.core.target, REGION, world.region, REGION_BYTES,
                           ALL_OPERATIONS, &world.key));
}

void world_open(uint32_t seed, uint32_t mtu_bytes, struct fv_rma_options options)
{
    memset(&world, 0, offsetof(struct world, seen));
    fabric_init(&world.fabric, seed);
    world.fabric.tap = record;
    world.options = options;
    pattern_fill(&world.key, sizeof(world.key), seed);
    pattern_fill(world.region, REGION_BYTES, REGION_SEED);
    memset(world.buffer, POISON, REGION_BYTES);
    fabric_add(&world.fabric, &world.target.node, mtu_bytes, 1024);
    fabric_add(&world.fabric, &world.client.node, mtu_bytes, 1024);
    fabric_add(&world.fabric, &world.other.node, MAX_MTU_BYTES, 1024);
    world_restart_target();
    REQUIRE(!rma_node_start(&world.client, options) && !rma_node_start(&world.other, options));
    world.peer = rma_node_attach(&world.client, &world.target);
    world.other_peer = rma_node_attach(&world.other, &world.target);
}

static void require_idle(struct rma_node *node)
{
    static const struct fv_rma_key none;
    struct rma_core *core = &node->core;

    REQUIRE(core->window.free_packets == core->options.window_packets);
    REQUIRE(core->protocol.deadline_ns(&core->protocol) == NEVER);
    REQUIRE(!core->transfers.window.in_flight && !core->ciphers.holds_keys);
    for (uint32_t i = 0; i < core->target.writes.count; i++) {
        REQUIRE(slots_at(&core->target.writes, i)->stage == STAGE_FREE);
        REQUIRE(memcmp(&slots_at(&core->target.writes, i)->key, &none, sizeof(none)) == 0);
    }
    for (uint32_t i = 0; i < core->commands.slots.count; i++)
        REQUIRE(memcmp(&slots_at(&core->commands.slots, i)->key, &none, sizeof(none)) == 0);
    for (size_t i = 0; i < OUTBOX_MESSAGES; i++)
        REQUIRE(memcmp(&core->outbox.messages[i].key, &none, sizeof(none)) == 0);
    REQUIRE(memcmp(&core->ciphers.sealer.key, &none, sizeof(none)) == 0);
    for (size_t i = 0; i < (size_t)ROLES * FV_RMA_CLASSES * 3; i++) {
        const struct cipher *cipher = &core->ciphers.latest[i % 2][i / 2 % 4][i / 8];

        REQUIRE(memcmp(&cipher->key, &none, sizeof(none)) == 0);
    }
}

void world_close(void)
{
    struct rma_node *nodes[] = {&world.target, &world.client, &world.other};

    fabric_run(&world.fabric, 40 * SECOND);
    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
        if (nodes[i]->node.protocol)
            require_idle(nodes[i]);
        rma_node_kill(nodes[i]);
    }
    fabric_destroy(&world.fabric);
}

struct fv_rma_grant world_grant(uint32_t operation)
{
    return rma_node_derive(&world.client, &world.key,
                           (struct fv_rma_grant){.region = REGION, operation, 42});
}

void world_submit(struct fv_rma_grant grant, uint64_t offset, size_t size)
{
    REQUIRE(!command_submit(
        world.peer,
        &(struct fv_rma_command){.grant = &grant, offset, world.buffer, size, 0, TIMEOUT_NS},
        world.fabric.now_ns));
}

struct fv_rma_completion world_await(void)
{
    struct fv_rma_completion completion;

    for (uint64_t waited_ns = 0; !command_poll(&world.client.core.commands, &completion);
         waited_ns += 10 * MICROSECOND) {
        REQUIRE(waited_ns <= 3 * TIMEOUT_NS);
        fabric_run(&world.fabric, 10 * MICROSECOND);
    }
    return completion;
}

struct seen world_last(enum rma_kind kind)
{
    for (uint32_t i = world.seen_count;;) {
        REQUIRE(i--);
        if (world.seen[i % MAX_SEEN].header.kind == kind)
            return world.seen[i % MAX_SEEN];
    }
}

void world_inject(const struct seen *packet)
{
    node_inject(packet->to,
                &(struct datagram){packet->datagram.from, packet->datagram.size, packet->bytes});
    fabric_run(&world.fabric, 250);
}
