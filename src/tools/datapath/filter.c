#include "tools/datapath/filter.h"

#include <net/if.h>

#include "params/network.h"
#include "roce/ethernet.h"

#define TABLE "table netdev port%u"
#define STATE "flags dynamic, timeout; size 65536; timeout"
#define MAX_HOP_LIMIT 255
#define MID_CONNECTION "tcp flags & (syn | fin | rst) == 0"
#define LONE_SYN "tcp flags & (syn | ack) == syn"

/* The words in which nft's rules for IPv4 and for IPv6 differ. */
struct family {
    const char *ip, *hop_limit, *icmp, *icmp_errors, *later_fragment;
    /* The keys of the sets, for the packet's own direction and for the opposite direction. */
    const char *pair, *pair_back, *flow, *flow_back;
};

#define KEYS(ip)                                            \
    ip " saddr . " ip " daddr", ip " daddr . " ip " saddr", \
        ip " saddr . " ip " daddr . th sport . th dport",   \
        ip " daddr . " ip " saddr . th dport . th sport"

static const struct family ipv4 = {"ip",
                                   "ip ttl",
                                   "icmp",
                                   "destination-unreachable, time-exceeded, parameter-problem",
                                   "ip frag-off & 0x1fff != 0",
                                   KEYS("ip")};
static const struct family ipv6 = {
    "ip6",
    "ip6 hoplimit",
    "icmpv6",
    "destination-unreachable, packet-too-big, time-exceeded, parameter-problem",
    "frag frag-off != 0",
    KEYS("ip6")};

struct mac_text filter_format_mac(const uint8_t bytes[6])
{
    struct mac_text mac;

    snprintf(mac.text, sizeof(mac.text), "%02x:%02x:%02x:%02x:%02x:%02x", bytes[0], bytes[1],
             bytes[2], bytes[3], bytes[4], bytes[5]);
    return mac;
}

struct mac_text filter_mac_of(const char *address)
{
    union ibv_gid ip = {0};

    ip_parse(address ? address : "", &ip);
    return filter_format_mac(ethernet_address_of(&ip).bytes);
}

/*
 * `connections` and `datagrams` hold the flows of TCP and UDP, and `requests` those of the other
 * protocols, each in the direction of the request. `senders` holds the pairs of addresses between
 * which the present rules have let a packet pass.
 */
static void add_state(struct script *script, const struct family *f)
{
    script_add(script, "set connections { typeof %s; " STATE " 5d; }", f->flow);
    script_add(script, "set datagrams { typeof %s; " STATE " 3m; }", f->flow);
    script_add(script, "set requests { typeof %s . meta l4proto; " STATE " 3m; }", f->pair);
    script_add(script, "set senders { typeof %s; " STATE " 3m; }", f->pair);
    script_add(script, "chain pass { update @senders { %s }; }", f->pair);
    script_add(script, "chain tcp_pass {");
    script_add(script, LONE_SYN " update @connections { %s timeout 5d } goto pass", f->flow);
    script_add(script, "tcp flags & (fin | rst) == 0 return");
    script_add(script, "%s @connections update @connections { %s timeout 2m }", f->flow, f->flow);
    script_add(script, "%s @connections update @connections { %s timeout 2m }; }", f->flow_back,
               f->flow_back);
    script_add(script, "chain udp_request { update @datagrams { %s }; goto pass; }", f->flow);
    script_add(script, "chain udp_reply { update @datagrams { %s }; goto pass; }", f->flow_back);
    script_add(script, "chain request { update @requests { %s . meta l4proto }; goto pass; }",
               f->pair);
}

/* Adds a rule that also requires a port within `ranges`, unless there are no ranges. */
static void add_port_rule(struct script *script, const char *field, const json_t *ranges,
                          const char *key, const char *rest)
{
    json_t *range;
    size_t i;

    json_array_foreach (ranges, i, range)
        script_add(script, "%s%s %lld-%lld,", i ? "" : field, i ? "" : " {",
                   json_integer_value(json_array_get(range, 0)),
                   json_integer_value(json_array_get(range, 1)));
    if (json_array_size(ranges))
        script_add(script, "} %s %s", key, rest);
}

/*
 * A segment of an unknown connection passes if the rules allow a connection in either direction, so
 * a connection survives a change between the kernel's datapath and the daemon's. A known connection
 * is judged only in the direction in which it was opened.
 */
static void add_tcp_rules(struct script *script, const struct family *f, const json_t *forward,
                          const json_t *backward)
{
    add_port_rule(script, LONE_SYN " tcp dport", forward, "", "goto tcp_pass");
    script_add(script, LONE_SYN " drop");
    add_port_rule(script, "tcp dport", forward, f->flow_back, "!= @connections goto tcp_pass");
    add_port_rule(script, "tcp sport", backward, f->flow, "!= @connections goto tcp_pass");
    add_port_rule(script, "tcp dport", forward, f->flow, "@connections goto tcp_pass");
    add_port_rule(script, "tcp sport", backward, f->flow_back, "@connections goto tcp_pass");
}

/*
 * Adds a chain that returns if the packet may pass. `forward` says which requests may travel in the
 * packet's direction, and `backward` says which requests the packet may answer.
 */
static void add_policy(struct script *script, const struct family *f, const char *direction,
                       size_t index, const json_t *forward, const json_t *backward)
{
    script_add(script, "chain policy_%s_%zu {", direction, index);
    if (bool_at(forward, "all"))
        script_add(script, "%s return", f->later_fragment);
    script_add(script, "%s %s @senders return", f->later_fragment, f->pair);
    script_add(script, "%s drop", f->later_fragment);
    script_add(script, "udp dport %d drop", NETWORK_DEFAULT_PORT); /* The port is RoCE's. */
    add_tcp_rules(script, f, json_object_get(forward, "tcp"), json_object_get(backward, "tcp"));
    add_port_rule(script, "udp sport", json_object_get(backward, "udp"), f->flow_back,
                  "@datagrams goto udp_reply");
    add_port_rule(script, "udp dport", json_object_get(forward, "udp"), "", "goto udp_request");
    script_add(script, "%s type { %s } %s @senders return", f->icmp, f->icmp_errors, f->pair_back);
    if (bool_at(backward, "icmp"))
        script_add(script, "%s type echo-reply %s . meta l4proto @requests goto pass", f->icmp,
                   f->pair_back);
    if (bool_at(forward, "icmp"))
        script_add(script, "meta l4proto %s goto request", f->icmp);
    script_add(script, "meta l4proto { tcp, udp, %s } drop", f->icmp);
    if (bool_at(backward, "other"))
        script_add(script, "%s . meta l4proto @requests goto pass", f->pair_back);
    /* The match fails if the kernel could not find the transport header. */
    if (bool_at(forward, "other"))
        script_add(script, "meta l4proto != tcp goto request");
    script_add(script, "drop; }");
}

/* nftables cannot subtract, so each value has a chain. */
static void add_hop_chain(struct script *script, const struct family *f)
{
    for (int limit = 1; limit < MAX_HOP_LIMIT; limit++)
        script_add(script, "chain limit_%d { %s set %d; }", limit, f->hop_limit, limit);
    script_add(script, "chain hop { %s vmap {", f->hop_limit);
    for (int limit = 1; limit < MAX_HOP_LIMIT; limit++)
        script_add(script, "%d: goto limit_%d,", limit + 1, limit);
    script_add(script, "}; }");
}

/* The statements that give a frame its two addresses, in one write, and send the frame. */
struct forwarding {
    char text[96];
};

static struct forwarding forwarding_of(const char *from_mac, const char *to_mac, const char *device)
{
    struct forwarding forwarding;
    char digits[2 * sizeof(struct mac_text)], *end = digits;

    snprintf(digits, sizeof(digits), "%s%s", to_mac, from_mac);
    for (const char *each = digits; *each; each++) {
        if (*each != ':')
            *end++ = *each;
    }
    *end = '\0';
    snprintf(forwarding.text, sizeof(forwarding.text), "@ll,0,96 set 0x%s fwd to %s", digits,
             device);
    return forwarding;
}

/*
 * Between switches, a frame carries the two switches' MAC addresses, which no tenant may learn. A
 * packet whose hop limit would expire goes to the daemon, which answers for the router. If the
 * rules allow everything, a TCP segment in the middle of its connection skips the policy.
 */
static void add_peer(struct script *script, const struct family *f, const struct port *port,
                     const json_t *endpoint, const char *address, size_t index)
{
    const json_t *peer = json_object_get(json_object_get(endpoint, "peers"), address);
    json_int_t hops = integer_at(peer, "hops"), number = integer_at(peer, "policy");
    const json_t *policy = json_array_get(json_object_get(endpoint, "policies"), number);
    bool is_open = bool_at(json_object_get(policy, "out"), "all") &&
                   bool_at(json_object_get(policy, "in"), "all");
    char vxlan[IF_NAMESIZE], own[IF_NAMESIZE];

    snprintf(vxlan, sizeof(vxlan), PORT_VXLAN_DEVICE, (uint32_t)integer_at(peer, "vni"));
    snprintf(own, sizeof(own), PORT_DEVICE, port->number);

    struct forwarding out = forwarding_of(port->switch_mac, text_at_or(peer, "mac", ""), vxlan);
    script_add(script, "chain to_%zu {", index);
    if (hops)
        script_add(script, "%s <= %lld ether saddr set %s fwd to %s", f->hop_limit, hops,
                   PORT_RETURNED_MAC, own);
    for (json_int_t i = 0; i < hops && i < MAX_HOP_LIMIT; i++)
        script_add(script, "jump hop");
    if (is_open)
        script_add(script, MID_CONNECTION " %s", out.text);
    script_add(script, "jump policy_out_%lld; %s; }", number, out.text);

    struct forwarding in = forwarding_of(filter_mac_of(address).text,
                                         filter_mac_of(text_at(endpoint, "address")).text, own);
    script_add(script, "chain from_%zu {", index);
    if (is_open)
        script_add(script, MID_CONNECTION " %s", in.text);
    script_add(script, "jump policy_in_%lld; %s; }", number, in.text);
}

/* Ends a chain with a rule that goes to the chain of the packet's peer. */
static void add_peer_map(struct script *script, json_t *peers, bool is_outgoing)
{
    const char *address;
    json_t *peer;
    size_t i = 0;

    json_object_foreach (peers, address, peer) {
        if (is_outgoing)
            script_add(script, "%s: goto to_%zu,", address, i++);
        else
            script_add(script, "%s . %s: goto from_%zu,", text_at_or(peer, "mac", ""), address,
                       i++);
    }
    script_add(script, "}");
}

/*
 * Every port of a network has a chain on the network's VXLAN device, so that chain accepts the
 * packets of the other ports. The switch's IP stack, which has no address, drops what no port
 * takes.
 */
static void add_hooks(struct script *script, const struct family *f, const struct port *port,
                      const json_t *endpoint)
{
    const char *own = text_at_or(endpoint, "address", "");
    json_t *peers = json_object_get(endpoint, "peers");
    uint32_t number = port->number;

    script_add(script,
               "chain send { type filter hook ingress device " PORT_DEVICE " priority 0; "
               "policy drop;",
               number);
    if (port->rate_bps) {
        script_add(script, "meta priority set 1:1 fwd to " PORT_SHAPER_DEVICE "; }", number);
        script_add(script,
                   "chain shaped { type filter hook ingress device " PORT_SHAPED_DEVICE
                   " priority 0; policy drop;",
                   number);
    }
    if (json_object_size(peers)) {
        script_add(script, "ether type %s %s saddr %s %s daddr vmap {", f->ip, f->ip, own, f->ip);
        add_peer_map(script, peers, true);
    }
    script_add(script,
               "}\nchain receive { type filter hook ingress device " PORT_VXLAN_DEVICE
               " priority 0;",
               (uint32_t)integer_at(endpoint, "vni"));
    if (json_object_size(peers)) {
        script_add(script, "%s daddr %s ether daddr %s ether saddr . %s saddr vmap {", f->ip, own,
                   port->switch_mac, f->ip);
        add_peer_map(script, peers, false);
    }
    script_add(script, "}");
}

int filter_install(const struct port *port, const json_t *endpoint, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_NFT, port->switch_netns);
    const struct family *f = strchr(text_at_or(endpoint, "address", ""), ':') ? &ipv6 : &ipv4;
    json_t *peers = json_object_get(endpoint, "peers"), *each;
    const char *address;
    bool is_routed = false;
    size_t i;

    if (port->endpoint)
        script_add(&script, "flush " TABLE "\nflush set netdev port%u senders", port->number,
                   port->number);
    script_add(&script, TABLE " {", port->number);
    add_state(&script, f);
    json_array_foreach (json_object_get(endpoint, "policies"), i, each) {
        add_policy(&script, f, "out", i, json_object_get(each, "out"), json_object_get(each, "in"));
        add_policy(&script, f, "in", i, json_object_get(each, "in"), json_object_get(each, "out"));
    }
    i = 0;
    json_object_foreach (peers, address, each) {
        is_routed |= integer_at(each, "hops") > 0;
        add_peer(&script, f, port, endpoint, address, i++);
    }
    if (is_routed)
        add_hop_chain(&script, f);
    add_hooks(&script, f, port, endpoint);
    script_add(&script, "}");
    return script_run(&script, NULL, reason);
}

void filter_remove(const struct port *port)
{
    struct script script = script_begin(SCRIPT_NFT, port->switch_netns);

    script_add(&script, "delete " TABLE, port->number);
    script_run(&script, NULL, &(struct reason){0});
}
