/*
 * A libFuzzer target for RMA's packet input. An input is a list of steps in a simulation with real
 * commands. A forged packet is a real packet with a few bytes changed, and may be sealed again, as
 * a client with a key could do. Only a resealed packet may change the region. No packet may crash
 * either end, keep a command from ending, or cause a leak.
 */
#include "fuzz_input.h"
#include "services/rma_world.h"

static bool has_used_key;

static void seal(struct seen *packet, const struct rma_header *original)
{
    struct ciphers *ciphers = &world.other.core.ciphers;
    struct fv_rma_grant grant = world_grant(original->operation);
    struct rma_header header = packet->header;

    has_used_key = true;
    ciphers_seal(ciphers, &grant.key, &header, world.buffer,
                 packet->datagram.size - RMA_OVERHEAD_BYTES, packet->bytes);
}

static void forge(struct input *input)
{
    struct seen packet = world.seen[take(input, 1) % min_u64(world.seen_count, MAX_SEEN)];
    struct rma_header original = packet.header;
    uint32_t choice = take(input, 1);

    for (uint32_t i = 0; i < choice % 8; i++) {
        uint32_t at = take(input, 1) % (RMA_OVERHEAD_BYTES + 8);

        packet.bytes[at] += take(input, 1);
    }
    if (choice & 8)
        packet.datagram.size = take(input, 2) % (MIN_MTU_BYTES + 1);
    if (choice & 16 && packet.datagram.size >= RMA_OVERHEAD_BYTES)
        seal(&packet, &original);
    if (choice >> 5 == 7)
        packet.to = world.fabric.nodes[take(input, 1) % 3];
    world_inject(&packet);
}

/* A write carries the bytes that the region already holds, so it changes nothing. */
static bool submit(struct input *input)
{
    uint32_t choice = take(input, 1), offset = take(input, 2) % (REGION_BYTES / 2);
    struct fv_rma_grant grant = world_grant(choice & 1 ? FV_RMA_WRITE : FV_RMA_READ);
    struct fv_rma_command params = {.grant = &grant,
                                    offset,
                                    world.buffer + offset,
                                    take(input, 1) * 16,
                                    choice / 2 % 4,
                                    TIMEOUT_NS};

    return command_submit(world.peer, &params, world.fabric.now_ns) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};
    uint32_t commands = 0;

    world_open(1, MIN_MTU_BYTES,
               (struct fv_rma_options){.max_regions = 8, .max_commands = 8, .window_packets = 32});
    memcpy(world.buffer, world.region, REGION_BYTES);
    has_used_key = false;
    while (input.size) {
        uint32_t step = take(&input, 1);

        if (step % 8 < 4 && world.seen_count)
            forge(&input);
        else if (step % 8 == 4)
            commands += submit(&input);
        else if (step % 8 == 5)
            world.held_kinds = step >> 3 << 1;
        else
            fabric_run(&world.fabric, MICROSECOND << step / 8 % 11);
        for (struct fv_rma_completion end; command_poll(&world.client.core.commands, &end);)
            commands--;
    }
    while (commands--)
        world_await();
    world_close();
    REQUIRE(has_used_key ||
            (world_is_untouched() && memcmp(world.buffer, world.region, REGION_BYTES) == 0));
    return 0;
}
