/*
 * A libFuzzer target for RPC's packet input. An input is a list of steps in a simulation with real
 * calls. Most forged packets are real packets with a few bytes changed, since random bytes would
 * fail the first check. No input may crash either end, end a call twice or never, or cause a leak.
 */
#include "fuzz_input.h"
#include "rpc_world.h"

#define MTU MIN_MTU_BYTES

static struct seen {
    struct node *to;
    struct datagram datagram;
    uint8_t bytes[MTU];
} seen[16];
static uint32_t seen_count, drops;

static bool record(struct node *to, const struct rpc_header *header,
                   const struct datagram *datagram)
{
    struct seen *slot = &seen[seen_count++ % ARRAY_SIZE(seen)];
    bool is_dropped = drops & 1;

    (void)header;
    *slot = (struct seen){to, *datagram, {0}};
    memcpy(slot->bytes, datagram->bytes, datagram->size);
    drops >>= 1;
    return !is_dropped;
}

static void forge(struct input *input)
{
    struct seen packet = seen[take(input, 1) % min_u64(seen_count, ARRAY_SIZE(seen))];
    uint32_t choice = take(input, 1);

    for (uint32_t i = 0; i < choice % 8; i++) {
        uint32_t at = take(input, 1) % (sizeof(struct rpc_header) + sizeof(struct rpc_greeting));

        packet.bytes[at] += take(input, 1);
    }
    if (choice & 8)
        packet.datagram.size = take(input, 2) % (MTU + 1);
    if (choice & 16 && choice & 32)
        packet.datagram.from = world.fabric.nodes[choice >> 6]->io.own.address;
    packet.datagram.bytes = packet.bytes;
    node_inject(packet.to, &packet.datagram);
    fabric_run(&world.fabric, MICROSECOND);
}

static void call(struct input *input)
{
    uint32_t choice = take(input, 1), request_size = take(input, 1) * 13;

    world_call(0, (struct call_record){choice % (ANSWER_MODES + 1), request_size,
                                       take(input, 1) * 13, .uses_pool = choice & 4});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};

    world_open(1, MTU,
               (struct fv_rpc_options){.peer_timeout_ns = 20 * MILLISECOND, .max_calls = 12});
    world.is_forged = true;
    world.tap = record;
    seen_count = drops = 0;
    fabric_run(&world.fabric, 10 * MICROSECOND);
    while (input.size) {
        uint32_t step = take(&input, 1);
        struct call_record *call_record = &world.calls[step / 8 % max_u64(world.count, 1)];

        if (step % 8 < 3)
            forge(&input);
        else if (step % 8 == 3)
            call(&input);
        else if (step % 8 == 4)
            fabric_run(&world.fabric, MICROSECOND << step / 8 % 15);
        else if (step % 8 == 5)
            drops = take(&input, 1);
        else if (step % 8 == 6 && world.count)
            world_answer(call_record);
        else if (world.count)
            call_cancel(call_record->client, call_record->id);
    }
    world_close();
    return 0;
}
