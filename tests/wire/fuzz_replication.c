/*
 * A libFuzzer target for probes, and for frames that ask for replication. An input is a list of
 * nearly valid frames, which the daemons of A and B sign and send to the service node S. No input
 * may crash the node, make a copy ask for replication again, or replicate a frame that B has sent
 * with A's source address.
 */
#include "fuzz_input.h"
#include "host/nic/link/replicator.h"
#include "overlay_setup.h"
#include "services/require.h"

enum {
    A,
    B,
    S,
    HOSTS
};

/* A and B are gateways too, so that S reads the answers to its own probes. */
static const char intent_text[] =
    "{\"version\": 1, \"hosts\": {\"a\": \"192.0.2.1\", \"b\": \"192.0.2.2\", \"s\": "
    "\"192.0.2.3\"},"
    "\"service_nodes\": [\"s\"], \"networks\": [{\"name\": \"red\", \"id\": 1, "
    "\"replication\": \"service_nodes\", \"endpoints\": ["
    "{\"name\": \"x\", \"host\": \"a\", \"address\": \"10.0.0.1\", \"account\": \"ann\"},"
    "{\"name\": \"y\", \"host\": \"b\", \"address\": \"10.0.0.2\", \"account\": \"bob\"},"
    "{\"name\": \"z\", \"gateway\": \"a\", \"standby\": \"b\", \"address\": \"10.0.0.3\"}]}]}";

static int sender;

static bool check_copy(const struct host *from, const struct address_vector *av,
                       const uint8_t *bytes, uint32_t size)
{
    struct ip_fields inner;
    uint32_t id;

    if (!vxlan_read_type(bytes, size, &id))
        return false;
    REQUIRE(from == &network.hosts[S] && id == 1 && !vxlan_asks_to_replicate(bytes));
    REQUIRE(!gid_equals(&av->peer, &network.hosts[sender].address));
    REQUIRE(vxlan_read_group_frame(bytes, size, &id, &inner));
    REQUIRE((inner.source.raw[15] == 2) == (sender == B));
    return true;
}

static void pass_time(uint64_t time_ns)
{
    for (uint64_t end_ns = network.now_ns + time_ns; network.now_ns < end_ns;)
        network_tick(end_ns - network.now_ns);
}

static uint32_t write_probe(struct input *input, uint8_t *bytes)
{
    struct tunnel_probe probe = {.is_answer = take(input, 1) % 2};

    for (uint32_t count = take(input, 1) % 70; count; count--)
        unready_networks_add(&probe.unready, count);
    tunnel_probe_write(&probe, bytes);
    return TUNNEL_PROBE_BYTES;
}

static uint32_t write_frame(struct input *input, uint8_t *bytes)
{
    static const uint32_t destinations[] = {0xef010203, INADDR_BROADCAST, 0x0a000002};
    struct ip_fields fields = {.source = gid_from_ipv4(htonl(0x0a000001 + take(input, 1) % 4)),
                               .destination = gid_from_ipv4(
                                   htonl(destinations[take(input, 1) % ARRAY_SIZE(destinations)])),
                               .destination_port = ROCE_UDP_PORT};
    uint32_t size = take(input, 2) % REPLICATOR_MAX_BYTES;

    vxlan_write(1, &fields, size, bytes);
    vxlan_set_replicate(bytes, true);
    return vxlan_prefix_size(&fields.source) + size;
}

static void take_step(struct input *input)
{
    static uint8_t bytes[REPLICATOR_MAX_BYTES + TUNNEL_OVERHEAD_BYTES];
    uint32_t code = take(input, 1);

    sender = code % 2;
    memset(bytes, 0, sizeof(bytes));

    uint32_t size = code & 2 ? write_probe(input, bytes) : write_frame(input, bytes);
    struct keyring *keyring = network.hosts[sender].nic->overlay.keyring;

    mutate(input, bytes, VXLAN_MAX_PREFIX_BYTES);
    if (code & 4)
        size = take(input, 1);
    keyring_sign(keyring_find(keyring, &network.hosts[S].address), &keyring->signer, bytes, size);
    network_inject(&network.hosts[S], VXLAN_PORT,
                   &(struct address_vector){network.hosts[sender].address, .port = VXLAN_PORT},
                   bytes, size + TUNNEL_TRAILER_BYTES);
    pass_time(code >= 240 ? 100 * MILLISECOND : 200 * MICROSECOND);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};

    if (!network.host_count) {
        network_open(1, HOSTS, false);
        network.payload_filter = check_copy;
        for (int host = A; host < HOSTS; host++)
            overlay_setup_install(&network.hosts[host], intent_text, "secret");
        pass_time(SECOND);
    }
    while (input.size)
        take_step(&input);
    REQUIRE(!network.hosts[S].nic->links[0]->counters.overflowed_packets);
    return 0;
}
