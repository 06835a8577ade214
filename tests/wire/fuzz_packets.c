/*
 * A libFuzzer target for the packet path. An input is a list of steps against one host that has a
 * QP of each transport, on the physical network or in a virtual network. Most packets get a valid
 * ICRC, a valid tag and nearly valid numbers, or they would stop at the first check. No input may
 * crash the engine, write outside the region, or leak a resource.
 */
#include <net/if_arp.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fuzz_input.h"
#include "host/nic/link/tunnel.h"
#include "host/nic/wire/wire.h"
#include "overlay_setup.h"
#include "program.h"
#include "roce/icrc.h"
#include "services/require.h"

#define TRANSPORTS 5
/* Requests address a span at the end of the region. The first half of the span is unmapped. */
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

static struct program programs[2], *program, remote;
static int domain_file;
static struct test_qp qps[TRANSPORTS]; /* RC, UC, UD, and XRC's send and receive QPs. */
static struct test_srq srqs[2];
static const struct test_qp peer = {.program = &remote, .number = 0x1234};

/* The remote host knows the site secret. */
static struct tunnel_key remote_key;
static uint64_t remote_sequence;

static struct keyring *keyring(void)
{
    return network.hosts[0].nic->overlay.keyring;
}

static void start_incarnation(void)
{
    struct tunnel_direction direction = {remote.host->address, keyring()->host, VXLAN_PORT,
                                         remote_key.incarnation};

    direction.incarnation.bytes[0]++;
    remote_sequence = 0;
    REQUIRE(tunnel_mac_derive_key(keyring()->kdf, &direction, &remote_key));
}

/* `bytes` must have room for a trailer. With a `code` below 224, the trailer is valid. */
static void inject_signed(struct input *input, uint32_t code, const struct address_vector *av,
                          uint8_t *bytes, uint32_t size)
{
    if (code >= 224 && code % 4 == 0)
        remote_sequence += (uint64_t)(int8_t)take(input, 1) << take(input, 1) % 64;
    REQUIRE(
        tunnel_mac_sign(&keyring()->shared_signer, &remote_key, remote_sequence++, bytes, size));
    size += TUNNEL_TRAILER_BYTES;
    if (code >= 224 && code % 4 == 1)
        mutate(input, bytes + size - TUNNEL_TRAILER_BYTES, TUNNEL_TRAILER_BYTES);
    if (code >= 224 && code % 4 == 2)
        size -= min_u64(size, take(input, 1));
    network_inject(&network.hosts[0], VXLAN_PORT, av, bytes, size);
}

/* The message answers the outstanding challenge, if there is one. */
static void inject_challenge(struct input *input, uint32_t code)
{
    struct address_vector av = {remote.host->address, .port = VXLAN_PORT};
    struct vxlan_challenge message = {{{code & 8}}, keyring_find(keyring(), &av.peer)->challenge};
    uint8_t bytes[VXLAN_CHALLENGE_BYTES + TUNNEL_TRAILER_BYTES];

    vxlan_write_challenge(&message, bytes);
    if (code & 16)
        mutate(input, bytes, VXLAN_CHALLENGE_BYTES);
    inject_signed(input, code, &av, bytes, VXLAN_CHALLENGE_BYTES);
}

/* Returns a size that is often at or just above a multiple of the MTU. */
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
    mutate(input, bytes, VXLAN_ARP_BYTES);
    inject_signed(input, 0, av, bytes, VXLAN_ARP_BYTES);
}

static void inject(struct input *input, const uint8_t *bytes, uint32_t size, uint8_t traffic_class)
{
    static const uint32_t destinations[] = {0x0a000001, 0x0a000002, 0x0a000003, 0xe0000001};
    struct address_vector av = {remote.host->address, 50000, traffic_class, .hop_limit = 64};
    struct ip_fields fields = link_fields_in(&program->host->nic->links[0]->socket, &av);
    uint8_t payload[TUNNEL_OVERHEAD_BYTES + PACKET_MAX_BYTES + 8];
    uint32_t start = 0, code = program->vport.network ? take(input, 1) : 0;

    if (program->vport.network) {
        fields.source = remote.vport.address;
        fields.destination = gid_from_ipv4(htonl(destinations[code < 192 ? 0 : code % 4]));
        start = vxlan_prefix_size(&fields.source);
        vxlan_write(1, &fields, size, payload);
    }
    if (code % 16 >= 12)
        inject_arp(input, &av, &fields);
    if (code % 16 == 11)
        inject_challenge(input, take(input, 1));
    memcpy(payload + start, bytes, size);
    if (size >= BTH_BYTES + ICRC_BYTES && traffic_class != UINT8_MAX)
        icrc_write(&fields, payload + start, size);
    if (code & 16)
        mutate(input, payload, start + BTH_BYTES);
    if (start)
        inject_signed(input, take(input, 1), &av, payload, start + size);
    else
        network_inject(program->host, ROCE_UDP_PORT, &av, payload, size);
}

static void inject_bytes(struct input *input, const struct test_qp *local)
{
    uint8_t bytes[PACKET_MAX_BYTES + 8] = {0};
    uint32_t size = take(input, 2) % sizeof(bytes);

    for (uint32_t i = 0, count = take(input, 1) % 52; i < count; i++)
        bytes[i] = take(input, 1);
    if (bytes[4] % 2 == 0)
        memcpy(bytes + 4, &(uint32_t){htonl(local->number)}, sizeof(uint32_t));
    inject(input, bytes, size, take(input, 1));
}

static void inject_packet(struct input *input, const struct test_qp *local)
{
    static const uint8_t opcode_bases[TRANSPORTS] = {0x00, 0x20, 0x60, 0xa0, 0xa0};
    uint8_t bytes[PACKET_MAX_BYTES] = {0, 0, 0xff, 0xff};
    uint32_t mtu = mtu_bytes(local->qp->attributes.path_mtu);
    uint32_t code = take(input, 1), flags = take(input, 1);
    struct packet packet;
    uint32_t size = 16;

    /*
     * Find the size of the opcode's headers: the shortest packet that packet_read() accepts has no
     * payload.
     */
    bytes[0] = code % 32 == 31 ? 0x81 : opcode_bases[local - qps] | code % 32;
    while (size <= 52 && !packet_read(&packet, bytes, size))
        size += 4;
    if (size > 52)
        return;

    const struct wire *wire = local->qp->wire;
    uint32_t due = packet.kind.role == ROLE_REQUEST ? wire->responder.receiver.expected
                                                    : wire->requester.sender.unacked;
    packet.qpn = local->number;
    packet.psn = psn_add(due, flags % 4 ? 0 : (uint32_t)(int8_t)take(input, 1) << flags / 64 * 5);
    packet.wants_ack = flags & 4;
    packet.syndrome = take(input, 1);
    packet.qkey = TEST_QKEY + (code >= 224);
    packet.srq_number = srqs[flags / 32 % 2].number + (code / 32 == 6);
    packet.placement = packet.syndrome % 4;
    packet.selectivity = packet.syndrome / 4 % 3;
    packet.remote.lkey = packet.immediate = program->key + (code >= 224);
    packet.remote.addr = SPAN_START + take(input, 2);
    packet.remote.length = take_size(input, mtu) << (flags % 64 == 63 ? 16 : 0);
    if (packet_read(&(struct packet){0}, bytes, size + 4))
        packet.size = min_u64(flags & 8 ? mtu : take_size(input, mtu), PACKET_MAX_PAYLOAD);
    if (packet.kind.verb == IBV_WR_ATOMIC_WRITE && (flags & 8))
        packet.size = packet.remote.length = sizeof(uint64_t);
    memset(bytes, 0xff, sizeof(bytes));
    inject(input, bytes, packet_write(&packet, bytes), flags & 16 ? ECN_CONGESTED : 0);
}

static void post(struct input *input, struct test_qp *local)
{
    uint32_t mtu = mtu_bytes(local->qp->attributes.path_mtu);
    struct work work = {.opcode = take(input, 1) % 16, .offset = SPAN_START + take(input, 2)};

    work.size = verb_is_atomic(work.opcode) ? sizeof(uint64_t) : take_size(input, mtu);
    if (!local->qp->xrc && test_qp_has_room(local))
        test_qp_post_send(local, &peer, work);
}

/* A tenant may change a WQE while its request is in flight. */
static void corrupt_wqe(struct input *input, const struct test_qp *local)
{
    const struct ring *ring = &local->qp->memory.send;
    uint8_t *entry = ring_entry(ring, local->sends - 1 - take(input, 1) % 4);
    uint32_t offset = take(input, 1) % ring->stride;

    /* An XRC receive QP's empty ring is the daemon's own memory. */
    if (!local->qp->xrc)
        entry[offset] = take(input, 1);
}

static void run_engine(uint64_t most_ns)
{
    for (int i = 0; i < 3; i++) {
        network_tick(most_ns);
        program_serve_staging(program);
    }
}

static void post_receive(struct input *input, struct test_qp *local, uint32_t size)
{
    uint32_t offset = take(input, 2);
    struct test_srq *srq = &srqs[offset % 2];

    if (!local->qp->xrc && local->receives < QUEUE_DEPTH)
        test_qp_post_receive(local, SPAN_START + offset, size);
    else if (local->qp->xrc && srq->receives < QUEUE_DEPTH)
        test_srq_post(srq, SPAN_START + offset, size);
}

static void take_step(struct input *input)
{
    uint32_t code = take(input, 1);
    struct test_qp *local = &qps[code % 4 < 3 ? code % 4 : 3 + take(input, 1) % 2];

    switch (code / 4 % 8) {
    case 0:
        inject_bytes(input, local);
        break;
    case 1:
        post(input, local);
        break;
    case 2:
        post_receive(input, local, 256 * (code / 32 + 1) * 8);
        break;
    case 3:
        code < 224 ? run_engine(MICROSECOND << code / 32 * 3) : corrupt_wqe(input, local);
        break;
    default:
        inject_packet(input, local);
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
    remote.host = &network.hosts[1];
    remote.host->is_unplugged = true;
    domain_file = memfd_create("domain", 0);
}

/*
 * Whatever the last input did to the tunnel, a restarted peer must be able to bring the tunnel up.
 */
static void bring_tunnel_up(struct input *input)
{
    start_incarnation();
    for (int i = 0; i < 2; i++) {
        inject_challenge(input, 8);
        while (!list_is_empty(&program->host->arrived))
            run_engine(MICROSECOND);
    }

    const struct tunnel_peer *tunnel_peer = keyring_find(keyring(), &remote.host->address);
    REQUIRE(memcmp(&tunnel_peer->receiving_key, &remote_key, sizeof(remote_key)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};
    struct ibv_qp_attr attributes = test_qp_default_attributes();

    if (!program)
        set_up();
    program = &programs[take(&input, 1) % 2];
    if (program->vport.network)
        bring_tunnel_up(&input);
    remote.vport =
        (struct vport){gid_from_ipv4(htonl(0x0a000002)), program->vport.network, .account = ""};
    attributes.path_mtu = IBV_MTU_256 + take(&input, 1) % 5;
    attributes.sq_psn = attributes.rq_psn = PSN_MASK - 2;
    attributes.max_rd_atomic = 2;
    attributes.rnr_retry = attributes.retry_cnt = 2;
    for (size_t i = 0; i < ARRAY_SIZE(srqs); i++)
        test_srq_create(&srqs[i], program, domain_file);
    for (int i = 0; i < TRANSPORTS; i++) {
        if (i < TRANSPORTS - 1)
            test_qp_create(&qps[i], program, i < 3 ? IBV_QPT_RC + i : IBV_QPT_XRC_SEND);
        else
            test_qp_hold(&qps[i], &srqs[0], 0);
        test_qp_connect(&qps[i], &peer, attributes);
    }
    while (input.size)
        take_step(&input);
    while (!list_is_empty(&program->host->arrived))
        run_engine(MICROSECOND);
    for (int i = 0; i < TRANSPORTS; i++)
        test_qp_destroy(&qps[i]);
    for (size_t i = 0; i < ARRAY_SIZE(srqs); i++)
        test_srq_destroy(&srqs[i]);
    run_engine(MICROSECOND);

    const struct link *link = program->host->nic->links[0];
    REQUIRE(program_guards_are_intact(program));
    if (link->inbox.rx_packets_in_use || link->inbox.rx_buffers_in_use || link->outbox.count ||
        !list_is_empty(&link->hosts) || program->tenant.queued_jobs > 1 ||
        program->tenant.backlog.packets)
        abort();
    return 0;
}
