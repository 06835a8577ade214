/*
 * A libFuzzer target for the packet path. An input is a list of steps against one host that has a
 * QP of each transport, in the physical network or a virtual one. Most packets get a right ICRC, a
 * right tag and numbers near the right ones, or they would stop at the first check. No input may
 * crash the engine, write outside the region, or leave anything behind.
 */
#include <net/if_arp.h>
#include <stdlib.h>

#include "fuzz_input.h"
#include "host/nic/link/tunnel.h"
#include "host/nic/wire/wire.h"
#include "overlay_setup.h"
#include "program.h"
#include "roce/icrc.h"
#include "services/require.h"

#define TRANSPORTS 3
/* Half of what requests may name is staged, and it ends where the region does. */
#define SPAN_BYTES (64 * KIB)
#define SPAN_START (MEMORY_BYTES - SPAN_BYTES)

static const char intent_text[] =
    "{\"version\": 1, \"hosts\": {\"a\": \"192.0.2.1\", \"b\": \"192.0.2.2\"}, \"networks\": [{"
    "\"name\": \"red\", \"id\": 1, \"rules\": [{\"action\": \"deny\", \"to\": \"x\", "
    "\"operation\": \"atomic\"}],"
    "\"endpoints\": [{\"name\": \"x\", \"host\": \"a\", \"address\": \"10.0.0.1\", \"account\": "
    "\"ann\"},"
    "{\"name\": \"y\", \"host\": \"b\", \"address\": \"10.0.0.2\", \"account\": \"ann\"},"
    "{\"name\": \"z\", \"gateway\": \"a\", \"address\": \"10.0.0.3\"}]}]}";

static struct program programs[2], *program, stranger;
static struct end ends[TRANSPORTS];
static const struct end peer = {.program = &stranger, .number = 0x1234};

/* The stranger has the secret. */
static struct tunnel_key strangers_key;
static uint64_t strangers_sequence;

static struct keyring *keyring(void)
{
    return network.hosts[0].nic->overlay.keyring;
}

static void start_incarnation(void)
{
    struct tunnel_direction direction = {stranger.host->address, keyring()->host, VXLAN_PORT,
                                         strangers_key.incarnation};

    direction.incarnation.bytes[0]++;
    strangers_sequence = 0;
    REQUIRE(tunnel_derive(keyring()->deriver, &direction, &strangers_key));
}

/* There is room for a trailer after the bytes. A `code` below 224 leaves it as a daemon would. */
static void inject_signed(struct input *input, uint32_t code, const struct address_vector *av,
                          uint8_t *bytes, uint32_t size)
{
    if (code >= 224 && code % 4 == 0)
        strangers_sequence += (uint64_t)(int8_t)take(input, 1) << take(input, 1) % 64;
    REQUIRE(
        tagger_sign(&keyring()->shared_signer, &strangers_key, strangers_sequence++, bytes, size));
    size += TUNNEL_TRAILER_BYTES;
    if (code >= 224 && code % 4 == 1)
        spoil(input, bytes + size - TUNNEL_TRAILER_BYTES, TUNNEL_TRAILER_BYTES);
    if (code >= 224 && code % 4 == 2)
        size -= min_u64(size, take(input, 1));
    network_inject(&network.hosts[0], VXLAN_PORT, av, bytes, size);
}

/* Its answer is to the challenge that is out, if any is. */
static void inject_challenge(struct input *input, uint32_t code)
{
    struct address_vector av = {stranger.host->address, .port = VXLAN_PORT};
    struct vxlan_challenge message = {{{code & 8}}, keyring_find(keyring(), &av.peer)->challenge};
    uint8_t bytes[VXLAN_CHALLENGE_BYTES + TUNNEL_TRAILER_BYTES];

    vxlan_write_challenge(&message, bytes);
    if (code & 16)
        spoil(input, bytes, VXLAN_CHALLENGE_BYTES);
    inject_signed(input, code, &av, bytes, VXLAN_CHALLENGE_BYTES);
}

/* Mostly a multiple of the MTU, give or take a little. */
static uint32_t take_size(struct input *input, uint32_t mtu)
{
    uint32_t code = take(input, 1);

    return code % 2 ? take(input, 2) : code / 2 % 8 * mtu + code / 16;
}

static void inject_arp(struct input *input, const struct address_vector *av,
                       const struct ip_fields *fields)
{
    uint8_t bytes[VXLAN_ARP_BYTES + TUNNEL_TRAILER_BYTES];

    vxlan_write_arp(1, fields, bytes);
    bytes[VXLAN_FRAME_BYTES + 7] = ARPOP_REQUEST;
    spoil(input, bytes, VXLAN_ARP_BYTES);
    inject_signed(input, 0, av, bytes, VXLAN_ARP_BYTES);
}

static void inject(struct input *input, const uint8_t *bytes, uint32_t size, uint8_t traffic_class)
{
    static const uint32_t destinations[] = {0x0a000001, 0x0a000002, 0x0a000003, 0xe0000001};
    struct address_vector av = {stranger.host->address, 50000, traffic_class, .hop_limit = 64};
    struct ip_fields fields = link_fields_in(&program->host->nic->links[0]->socket, &av);
    uint8_t sealed[TUNNEL_OVERHEAD_BYTES + PACKET_LARGEST_BYTES + 8];
    uint32_t start = 0, code = program->vport.network ? take(input, 1) : 0;

    if (program->vport.network) {
        fields.source = stranger.vport.address;
        fields.destination = gid_from_ipv4(htonl(destinations[code < 192 ? 0 : code % 4]));
        start = vxlan_prefix_size(&fields.source);
        vxlan_write(1, &fields, size, sealed);
    }
    if (code % 16 >= 12)
        inject_arp(input, &av, &fields);
    if (code % 16 == 11)
        inject_challenge(input, take(input, 1));
    memcpy(sealed + start, bytes, size);
    if (size >= BTH_BYTES + ICRC_BYTES && traffic_class != UINT8_MAX)
        icrc_write(&fields, sealed + start, size);
    if (code & 16)
        spoil(input, sealed, start + BTH_BYTES);
    if (start)
        inject_signed(input, take(input, 1), &av, sealed, start + size);
    else
        network_inject(program->host, ROCE_UDP_PORT, &av, sealed, size);
}

static void inject_bytes(struct input *input, const struct end *end)
{
    uint8_t bytes[PACKET_LARGEST_BYTES + 8] = {0};
    uint32_t size = take(input, 2) % sizeof(bytes);

    for (uint32_t i = 0, count = take(input, 1) % 48; i < count; i++)
        bytes[i] = take(input, 1);
    if (bytes[4] % 2 == 0)
        memcpy(bytes + 4, &(uint32_t){htonl(end->number)}, sizeof(uint32_t));
    inject(input, bytes, size, take(input, 1));
}

static void inject_packet(struct input *input, const struct end *end)
{
    static const uint8_t opcode_bases[TRANSPORTS] = {0x00, 0x20, 0x60};
    uint8_t bytes[PACKET_LARGEST_BYTES] = {0, 0, 0xff, 0xff};
    uint32_t mtu = mtu_bytes(end->qp->attributes.path_mtu);
    uint32_t code = take(input, 1), flags = take(input, 1);
    struct packet packet;
    uint32_t size = 16;

    /* The reader knows the layouts: the shortest size that it takes has no payload. */
    bytes[0] = code % 32 == 31 ? 0x81 : opcode_bases[end - ends] | code % 32;
    while (size <= 48 && !packet_read(&packet, bytes, size))
        size += 4;
    if (size > 48)
        return;

    const struct wire *wire = end->qp->wire;
    uint32_t due = packet.kind.role == ROLE_REQUEST ? wire->responder.receiver.expected
                                                    : wire->requester.sender.unanswered;
    packet.qpn = end->number;
    packet.psn = psn_add(due, flags % 4 ? 0 : (uint32_t)(int8_t)take(input, 1) << flags / 64 * 5);
    packet.wants_ack = flags & 4;
    packet.syndrome = take(input, 1);
    packet.qkey = QUEUE_KEY + (code >= 224);
    packet.remote.lkey = packet.immediate = program->key + (code >= 224);
    packet.remote.addr = SPAN_START + take(input, 2);
    packet.remote.length = take_size(input, mtu) << (flags % 64 == 63 ? 16 : 0);
    if (packet_read(&(struct packet){0}, bytes, size + 4))
        packet.size = min_u64(flags & 8 ? mtu : take_size(input, mtu), PACKET_LARGEST_PAYLOAD);
    memset(bytes, 0xff, sizeof(bytes));
    inject(input, bytes, packet_write(&packet, bytes), flags & 16 ? ECN_CONGESTED : 0);
}

static void post(struct input *input, struct end *end)
{
    uint32_t mtu = mtu_bytes(end->qp->attributes.path_mtu);
    struct work work = {.opcode = take(input, 1) % 10, .offset = SPAN_START + take(input, 2)};

    work.size = verb_is_atomic(work.opcode) ? sizeof(uint64_t) : take_size(input, mtu);
    if (end_has_room(end))
        end_post(end, &peer, work);
}

/* A tenant may change a request while it is out. */
static void scribble(struct input *input, const struct end *end)
{
    const struct ring *ring = &end->qp->memory.send;
    uint8_t *entry = ring_entry(ring, end->sends - 1 - take(input, 1) % 4);
    uint32_t offset = take(input, 1) % ring->stride;

    entry[offset] = take(input, 1);
}

static void let_run(uint64_t most_ns)
{
    for (int i = 0; i < 3; i++) {
        network_tick(most_ns);
        program_copy(program);
    }
}

static void take_step(struct input *input)
{
    uint32_t code = take(input, 1);
    struct end *end = &ends[code % 4 % TRANSPORTS];

    switch (code / 4 % 8) {
    case 0:
        inject_bytes(input, end);
        break;
    case 1:
        post(input, end);
        break;
    case 2:
        if (end->receives < QUEUE_DEPTH)
            end_post_receive(end, SPAN_START + take(input, 2), 256 * (code / 32 + 1) * 8);
        break;
    case 3:
        code < 224 ? let_run(MICROSECOND << code / 32 * 3) : scribble(input, end);
        break;
    default:
        inject_packet(input, end);
    }
    if (code & 32)
        network_tick(MICROSECOND);
}

static void set_up(void)
{
    struct host *host = &network.hosts[0];
    struct vport vport = {.account = "ann"};
    struct reason reason;

    network_open(1, 2, false);
    overlay_setup_install(host, intent_text, "secret");
    REQUIRE(!tunnel_attach_vport(&vport, &host->nic->overlay, "x", &reason));
    program_open(&programs[0], host, MEMORY_BYTES - SPAN_BYTES / 2);
    program_open_at(&programs[1], host, vport, MEMORY_BYTES - SPAN_BYTES / 2);
    stranger.host = &network.hosts[1];
    stranger.host->is_unplugged = true;
}

/* Whatever the last input did to the tunnel, a restarted peer must be able to bring it up. */
static void bring_tunnel_up(struct input *input)
{
    start_incarnation();
    for (int i = 0; i < 2; i++) {
        inject_challenge(input, 8);
        while (!list_is_empty(&program->host->parsed))
            let_run(MICROSECOND);
    }

    const struct tunnel_peer *daemon = keyring_find(keyring(), &stranger.host->address);
    REQUIRE(memcmp(&daemon->receiving_key, &strangers_key, sizeof(strangers_key)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};
    struct ibv_qp_attr attributes = usual_attributes();

    if (!program)
        set_up();
    program = &programs[take(&input, 1) % 2];
    if (program->vport.network)
        bring_tunnel_up(&input);
    stranger.vport =
        (struct vport){gid_from_ipv4(htonl(0x0a000002)), program->vport.network, .account = ""};
    attributes.path_mtu = IBV_MTU_256 + take(&input, 1) % 5;
    attributes.sq_psn = attributes.rq_psn = PSN_MASK - 2;
    attributes.max_rd_atomic = 2;
    attributes.rnr_retry = attributes.retry_cnt = 2;
    for (int i = 0; i < TRANSPORTS; i++) {
        end_open(&ends[i], program, IBV_QPT_RC + i);
        end_connect(&ends[i], &peer, attributes);
    }
    while (input.size)
        take_step(&input);
    while (!list_is_empty(&program->host->parsed))
        let_run(MICROSECOND);
    for (int i = 0; i < TRANSPORTS; i++)
        end_destroy(&ends[i]);
    let_run(MICROSECOND);

    const struct link *link = program->host->nic->links[0];
    REQUIRE(program_guards_are_whole(program));
    if (link->inbox.rx_packets_in_use || link->inbox.rx_buffers_in_use || link->outbox.count ||
        !list_is_empty(&link->peers) || program->tenant.queued_jobs > 1 ||
        program->tenant.backlog.packets)
        abort();
    return 0;
}
