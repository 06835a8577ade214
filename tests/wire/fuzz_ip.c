/*
 * A libFuzzer target for IP traffic. An input is a list of frames, which a relay puts into its ring
 * or a plain VXLAN peer sends. Each frame starts valid, or it would stop at the first check. No
 * input may crash the engine, reach another network, arrive with another endpoint's address, or
 * pass a rule. The relay's own parser reads every frame that arrives.
 */
#include <endian.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdlib.h>

#include "fuzz_input.h"
#include "host/nic/ip/transmit.h"
#include "host/nic/link/tunnel.h"
#include "overlay_setup.h"
#include "params/network.h"
#include "services/require.h"

#define CLOSED_PORT 22
#define MOST_FRAME_BYTES 6000

#define ENDPOINT(name, address)                                                             \
    "{\"name\": \"" name "\", \"address\": \"" address "\", \"host\": \"a\", \"account\": " \
    "\"ann\"}"

// clang-format off
static const char intent_text[] =
    "{\"version\": 1, \"hosts\": {\"a\": \"192.0.2.1\", \"b\": \"192.0.2.2\"}, \"networks\": ["
    "{\"name\": \"red\", \"id\": 1,"
    " \"rules\": [{\"action\": \"deny\", \"protocol\": [\"tcp\", \"udp\"], \"port\": 22}],"
    " \"endpoints\": [" ENDPOINT("x", "10.0.0.1") "," ENDPOINT("y", "10.0.0.2") ","
    "  {\"name\": \"plain\", \"address\": \"10.0.0.3\", \"host\": \"b\"}]},"
    "{\"name\": \"store\", \"id\": 2, \"endpoints\": [" ENDPOINT("z", "10.0.1.1") "]},"
    "{\"name\": \"six\", \"id\": 3, \"endpoints\": ["
       ENDPOINT("x6", "2001:db8::1") "," ENDPOINT("y6", "2001:db8::2") "]},"
    "{\"name\": \"blue\", \"id\": 4, \"endpoints\": [" ENDPOINT("other", "10.0.0.2") "]}],"
    "\"routers\": [{\"name\": \"r\", \"ports\": [{\"network\": \"red\", \"address\": \"10.0.0.254/24\"},"
    " {\"network\": \"store\", \"address\": \"10.0.1.254/24\"}]}]}";
// clang-format on

enum {
    X,
    X6,
    Y,
    Y6,
    Z,
    OTHER,
    INTERFACES
};
static const char *const names[INTERFACES] = {"x", "x6", "y", "y6", "z", "other"};

static struct ip_interface interfaces[INTERFACES];
static struct ip_page pages[INTERFACES];
static struct port_tenant tenant;

static union ibv_gid ip(const char *text)
{
    union ibv_gid address;

    REQUIRE(ip_parse(text, &address));
    return address;
}

/* Only x has a path to another host. No packet is delivered there. */
static bool check_departure(const struct host *from, const struct address_vector *av,
                            const uint8_t *bytes, uint32_t size)
{
    struct ip_packet packet;
    uint32_t vni = 0;

    (void)from;
    (void)av;
    if (vxlan_read_type(bytes, size, &vni) == ETHERTYPE_ARP)
        return true;
    REQUIRE(vni == 1 &&
            ip_packet_read(&packet, bytes + VXLAN_FRAME_BYTES, size - VXLAN_FRAME_BYTES));
    REQUIRE(gid_equals(&packet.source, &interfaces[X].vport.address));
    return true;
}

static void set_up(void)
{
    struct host *host = &network.hosts[0];
    struct reason reason;

    network_open(1, 2, false);
    network.payload_filter = check_departure;
    overlay_setup_install(host, intent_text, "secret");
    port_tenant_init(&tenant, host->nic->ports, &host->account, "ann");
    for (int i = 0; i < INTERFACES; i++) {
        struct ip_interface *interface = &interfaces[i];

        *interface =
            (struct ip_interface){.nic = host->nic, .vport.account = "ann", .page = &pages[i]};
        REQUIRE(!tunnel_attach_vport(&interface->vport, &host->nic->overlay, names[i], &reason));
        REQUIRE(!path_get(&tenant, NULL, &interface->path));
        ip_transmit_init(interface, &tenant);
        ip_interface_add(interface);
    }
}

static uint8_t *write_ip_header(const union ibv_gid *from, const union ibv_gid *to,
                                uint8_t protocol, uint32_t payload_size, uint8_t *frame)
{
    struct iphdr ipv4 = {.version = 4,
                         .ihl = 5,
                         .tot_len = htobe16(sizeof(ipv4) + payload_size),
                         .ttl = 2,
                         .protocol = protocol};
    struct ip6_hdr ipv6 = {
        .ip6_ctlun.ip6_un1 = {htobe32(6U << 28), htobe16(payload_size), protocol, 2}};

    memcpy(&ipv4.saddr, from->raw + GID_IPV4_OFFSET, sizeof(ipv4.saddr));
    memcpy(&ipv4.daddr, to->raw + GID_IPV4_OFFSET, sizeof(ipv4.daddr));
    memcpy(&ipv6.ip6_src, from, sizeof(*from));
    memcpy(&ipv6.ip6_dst, to, sizeof(*to));
    return gid_is_ipv4(from)
               ? mempcpy(ethernet_write(from, to, ETHERTYPE_IP, frame), &ipv4, sizeof(ipv4))
               : mempcpy(ethernet_write(from, to, ETHERTYPE_IPV6, frame), &ipv6, sizeof(ipv6));
}

/* Returns the frame's size. */
static uint32_t write_frame(struct input *input, const union ibv_gid *from, uint8_t *frame)
{
    static const char *const ipv4[] = {"10.0.0.2",   "10.0.0.3",  "10.0.1.1", "10.0.0.254",
                                       "10.0.0.255", "224.0.0.1", "10.9.9.9", "10.0.0.1"};
    static const uint8_t protocols[] = {
        IPPROTO_TCP,    IPPROTO_TCP,      IPPROTO_UDP,     IPPROTO_ICMP,
        IPPROTO_ICMPV6, IPPROTO_FRAGMENT, IPPROTO_HOPOPTS, 253};
    uint32_t code = take(input, 1), payload_size = 40 + take(input, 2) % (MOST_FRAME_BYTES - 100);
    union ibv_gid to = ip(gid_is_ipv4(from) ? ipv4[code % 8]
                          : code % 2        ? "ff02::1"
                                            : "2001:db8::2");
    uint8_t *payload = write_ip_header(from, &to, protocols[code / 8 % 8], payload_size, frame);
    uint32_t size = payload - frame + payload_size;

    /* As TCP, this has the ACK flag, and as ICMP the first byte is the type. */
    memset(payload, 0, payload_size);
    memcpy(payload, (uint8_t[]){take(input, 1), 0, 0, take(input, 1), [12] = 5 << 4, 0x10}, 14);
    if (code >= 248 && gid_is_ipv4(from)) {
        size = ethernet_write_arp(from, &to, frame);
        frame[ETH_HLEN + 7] = 1;
    }
    for (uint32_t changes = take(input, 1) % 8; changes; changes--)
        frame[take(input, 1) % min_u64(size, 128)] = take(input, 1);
    return code / 64 == 2 ? take(input, 2) % (size + 1) : size;
}

static void transmit(struct input *input, struct ip_interface *interface)
{
    struct ip_page *page = interface->page;
    uint8_t *place = page->tx_bytes + page->tx.head % IP_TX_RING_BYTES;
    uint32_t code = take(input, 1);
    struct ip_slot slot = {write_frame(input, &interface->vport.address, place + sizeof(slot)),
                           .segment_size = code % 2 ? 64 + take(input, 2) % 5000 : 0};

    page->tx.head += ip_slot_span(slot.size);
    if (code == UINT8_MAX)
        slot.size = IP_MAX_SLOT_BYTES + take(input, 3);
    memcpy(place, &slot, sizeof(slot));
    job_wake(&interface->job);
}

static void inject(struct input *input)
{
    struct address_vector av = {network.hosts[1].address, 50000, .traffic_class = take(input, 1)};
    union ibv_gid from = ip("10.0.0.3");
    uint8_t bytes[VXLAN_HEADER_BYTES + MOST_FRAME_BYTES];
    uint32_t size = write_frame(input, &from, vxlan_write_header(1 + take(input, 1) % 4, bytes));

    network_inject(&network.hosts[0], VXLAN_PORT, &av, bytes, VXLAN_HEADER_BYTES + size);
}

/* Only x, x6 and the plain peer send, and the network itself answers only those. */
static void check_arrival(int receiver, const uint8_t *frame, uint32_t size)
{
    struct ip_packet packet;
    struct tcp_merge merge;

    REQUIRE(receiver != OTHER);
    if (receiver == X || receiver == X6)
        return;
    REQUIRE(ip_packet_read(&packet, frame + ETH_HLEN, size - ETH_HLEN));

    union ibv_gid plain = ip("10.0.0.3");
    REQUIRE(gid_equals(&packet.source, &interfaces[receiver == Y6 ? X6 : X].vport.address) ||
            (receiver == Y && gid_equals(&packet.source, &plain)));
    if (receiver != Y6 && packet.protocol == IPPROTO_UDP)
        REQUIRE(packet.destination_port != CLOSED_PORT);
    if (tcp_merge_start(&merge, frame + ETH_HLEN, size - ETH_HLEN)) {
        REQUIRE(!tcp_merge_add(&merge, frame + ETH_HLEN, size - ETH_HLEN));
        tcp_merge_finish(&merge);
    }
}

static void drain(int receiver)
{
    struct ip_page *page = &pages[receiver];

    for (struct ip_slot slot; page->rx.tail != page->rx.head;
         page->rx.tail += ip_slot_span(slot.size)) {
        const uint8_t *place = page->rx_bytes + page->rx.tail % IP_RX_RING_BYTES;

        memcpy(&slot, place, sizeof(slot));
        check_arrival(receiver, place + sizeof(slot), slot.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};

    if (!tenant.port)
        set_up();
    while (input.size) {
        uint32_t sender = take(&input, 1) % 3;

        if (sender <= X6)
            transmit(&input, &interfaces[sender]);
        else
            inject(&input);
        while (tenant.queued_jobs || interfaces[X].transmission.is_active ||
               !list_is_empty(&network.hosts[0].arrived))
            network_tick(MICROSECOND);
        for (int i = 0; i < INTERFACES; i++)
            drain(i);
    }
    return 0;
}
