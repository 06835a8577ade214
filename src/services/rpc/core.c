#include "services/rpc/core.h"

#include "base/copy.h"
#include "services/datagram/options.h"

/* Below this size, a copy costs less than a second SGE and a signalled completion. */
#define MIN_ZERO_COPY_BYTES 512
/* A larger message's buffer is unlikely to be in this core's caches. */
#define MAX_CACHED_BYTES MIB
/*
 * An endpoint polls up to 32 packets at a time. With three such batches in flight, the client, the
 * device and the server can each work on a batch at once.
 */
#define DEFAULT_CREDITS 96
#define HOUR (3600 * SECOND)

static_assert(FV_RPC_MAX_SIZE == POOL_CHUNK_BYTES, "a message fits one buffer");
static_assert(FV_RPC_MAX_SIZE / (MIN_MTU_BYTES - sizeof(struct rpc_header)) < UINT16_MAX,
              "an index can name each packet");
static_assert(RPC_BURST <= PROTOCOL_MAX_REPLIES, "a pull can be answered whole");

int core_resolve_options(struct fv_rpc_options *options, struct reason *reason)
{
    int error = 0;

    RESOLVE_OPTION(options, flags, 0, 0, FV_RPC_NO_CONGESTION_CONTROL);
    RESOLVE_OPTION(options, traffic_class, 0, 0, UINT8_MAX);
    RESOLVE_OPTION(options, peer_timeout_ns, 5 * SECOND, RPC_MIN_TIMEOUT_NS, HOUR);
    RESOLVE_OPTION(options, min_resend_ns, MILLISECOND, 10 * MICROSECOND, SECOND);
    RESOLVE_OPTION(options, spin_ns, 200 * MICROSECOND, 1, NEVER);
    RESOLVE_OPTION(options, low_delay_ns, 0, MICROSECOND, SECOND);
    RESOLVE_OPTION(options, high_delay_ns, 0, max_u64(options->low_delay_ns, MICROSECOND),
                   20 * SECOND);
    RESOLVE_OPTION(options, max_memory_bytes, GIB, 1, 256 * GIB);
    RESOLVE_OPTION(options, max_sessions, 65536, 1, 1 << 22);
    RESOLVE_OPTION(options, max_calls, 65536, 1, 1 << 22);
    RESOLVE_OPTION(options, max_backlog, 1024, 1, 1 << 22);
    RESOLVE_OPTION(options, credits, DEFAULT_CREDITS, 1, PACKET_IO_DEPTH);
    RESOLVE_OPTION(options, receive_depth, 1024, 64, 32768);
    RESOLVE_OPTION(options, workers, 2, 1, 256);
    return error;
}

void core_send(struct rpc_core *core, const struct endpoint_address *to,
               const struct rpc_header *header, struct rpc_payload payload, uint64_t *last_send)
{
    struct packet_io *io = core->io;
    struct zero_copy zero_copy = {payload.bytes, payload.size, 0};
    bool is_zero_copy = payload.size >= MIN_ZERO_COPY_BYTES && last_send &&
                        pool_find_key(&core->pool, payload.bytes, payload.size, &zero_copy.key);
    uint8_t *bytes = io->send(io, to, sizeof(*header) + (is_zero_copy ? 0 : payload.size),
                              is_zero_copy ? &zero_copy : NULL);

    memcpy(bytes, header, sizeof(*header));
    bytes[offsetof(struct rpc_header, version)] = RPC_VERSION;
    if (is_zero_copy)
        *last_send = io->sent;
    else if (payload.size)
        memcpy(bytes + sizeof(*header), payload.bytes, payload.size);
    core->stats.sent_packets++;
}

void core_send_greeting(struct rpc_core *core, const struct endpoint_address *to,
                        const struct rpc_header *header, uint64_t incarnation, uint64_t nonce)
{
    struct rpc_greeting greeting = {incarnation, nonce, core->options.peer_timeout_ns,
                                    core->io->own.mtu_bytes};

    core_send(core, to, header, (struct rpc_payload){(uint8_t *)&greeting, sizeof(greeting)}, NULL);
}

bool core_read_greeting(struct rpc_core *core, const struct rpc_packet *packet,
                        struct rpc_greeting *greeting)
{
    if (packet->payload_size >= sizeof(*greeting)) {
        memcpy(greeting, packet->payload, sizeof(*greeting));
        if (greeting->mtu_bytes >= MIN_MTU_BYTES && greeting->timeout_ns >= RPC_MIN_TIMEOUT_NS)
            return true;
    }
    core->stats.malformed_packets++;
    return false;
}

bool core_check_part(struct rpc_core *core, const struct rpc_packet *packet, uint32_t packet_bytes)
{
    const struct rpc_header *header = &packet->header;

    if (likely(header->size <= FV_RPC_MAX_SIZE &&
               (!header->index || header->index * packet_bytes < header->size) &&
               packet->payload_size == rpc_payload_size(header->size, header->index, packet_bytes)))
        return true;
    core->stats.malformed_packets++;
    return false;
}

void core_place_part(uint8_t *message, const struct rpc_packet *packet, uint32_t packet_bytes)
{
    size_t offset = (size_t)packet->header.index * packet_bytes;
    uint8_t *to = message + offset;

    if (packet->header.size > MAX_CACHED_BYTES &&
        offset + 2 * (size_t)packet_bytes <= packet->header.size)
        copy_and_prefetch(to, packet->payload, packet->payload_size, to + packet_bytes, true);
    else
        memcpy(to, packet->payload, packet->payload_size);
}

static bool is_for_server(uint8_t kind)
{
    return kind >= RPC_HELLO && kind <= RPC_CLOSE;
}

/* With many sessions, each request is a cache miss. Prefetching lets a batch's misses overlap. */
static void prefetch(struct protocol *protocol, const struct datagram *datagrams, size_t count)
{
    const struct rpc_core *core = container_of(protocol, struct rpc_core, protocol);

    for (size_t i = 0; i < count; i++) {
        struct rpc_header header;

        if (datagrams[i].size < sizeof(header))
            continue;
        memcpy(&header, datagrams[i].bytes, sizeof(header));
        if (header.kind == RPC_REQUEST)
            server_prefetch(&core->server, &header);
    }
}

static void receive(struct protocol *protocol, const struct datagram *datagram, uint64_t now_ns)
{
    struct rpc_core *core = container_of(protocol, struct rpc_core, protocol);
    struct rpc_packet packet;

    core->stats.received_packets++;
    if (unlikely(datagram->size && datagram->bytes[0] != RPC_VERSION)) {
        core->stats.wrong_version_packets++;
        return;
    }
    if (unlikely(datagram->size < sizeof(packet.header))) {
        core->stats.malformed_packets++;
        return;
    }
    memcpy(&packet.header, datagram->bytes, sizeof(packet.header));
    packet.from = &datagram->from;
    packet.payload = datagram->bytes + sizeof(packet.header);
    packet.payload_size = datagram->size - sizeof(packet.header);
    if (is_for_server(packet.header.kind))
        server_take(core, &packet, now_ns);
    else if (packet.header.kind >= RPC_WELCOME && packet.header.kind <= RPC_RESET)
        client_take(core, &packet, now_ns);
    else
        core->stats.malformed_packets++;
}

bool core_advance(struct protocol *protocol, uint64_t now_ns)
{
    struct rpc_core *core = container_of(protocol, struct rpc_core, protocol);

    server_advance(core, now_ns);
    return client_advance(core, now_ns);
}

static uint64_t deadline_ns(const struct protocol *protocol)
{
    const struct rpc_core *core = container_of(protocol, struct rpc_core, protocol);

    return min_u64(server_deadline_ns(core), client_deadline_ns(core));
}

int core_init(struct rpc_core *core, const struct fv_rpc_options *options, struct packet_io *io,
              const struct rpc_owner *owner)
{
    core->protocol = (struct protocol){prefetch, receive, core_advance, deadline_ns};
    core->io = io;
    core->owner = owner;
    core->options = *options;

    int errors[] = {pool_init(&core->pool, options->max_memory_bytes), client_init(core),
                    server_init(core)};
    return errors[0] || errors[1] || errors[2] ? -ENOMEM : 0;
}

void core_destroy(struct rpc_core *core)
{
    client_destroy(core);
    server_destroy(core);
    pool_destroy(&core->pool);
}
