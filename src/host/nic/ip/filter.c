#include "host/nic/ip/filter.h"

#include <netinet/tcp.h>

#define TCP_LIFE_NS (SECOND * 5 * 24 * 3600)
#define DATAGRAM_LIFE_NS (180 * SECOND)
#define FRAGMENTS_LIFE_NS (30 * SECOND)
/* A key's kind is the IP protocol. This bit marks the key of one packet's fragments. */
#define KIND_FRAGMENTS 0x100

struct filtering {
    struct conntrack *flows;
    const struct overlay *overlay;
    const struct net_path *path;
    const struct ip_packet *packet;
    uint64_t now_ns;
};

static enum net_transport transport_of(const struct ip_packet *packet)
{
    if (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP)
        return packet->protocol == IPPROTO_TCP ? NET_TCP : NET_UDP;
    return ip_packet_is_icmp(packet) ? NET_ICMP : NET_OTHER_IP;
}

static struct conntrack_key key_of(const struct ip_packet *packet)
{
    return (struct conntrack_key){packet->source, packet->destination, packet->source_port,
                                  packet->destination_port, packet->protocol};
}

static void keep(const struct filtering *filtering, const struct conntrack_key *key)
{
    uint64_t life_ns = key->kind == IPPROTO_TCP     ? TCP_LIFE_NS
                       : key->kind & KIND_FRAGMENTS ? FRAGMENTS_LIFE_NS
                                                    : DATAGRAM_LIFE_NS;

    conntrack_keep(filtering->flows, key, filtering->now_ns, life_ns)->generation =
        filtering->overlay->generation;
}

static bool rules_allow(const struct filtering *filtering, const struct net_path *path,
                        const struct conntrack_key *key)
{
    enum net_transport transport = transport_of(filtering->packet);

    filtering->overlay->engine->turn.work += net_path_rule_count(path) * sizeof(struct net_rule);
    return net_path_allowed(path,
                            &(struct net_query){key->from, key->to, transport,
                                                .port = transport == NET_ICMP ? 0 : key->to_id});
}

/* Whether the rules allow the request that the packet answers. */
static bool rules_allow_request(const struct filtering *filtering,
                                const struct conntrack_key *request)
{
    const struct net_table *table = filtering->overlay->table;
    const struct net_path *path = filtering->path;
    struct net_path back;

    if (path->end == NET_PATH_TO_UPLINK)
        net_path_from_uplink(table, path->routers[path->hop_count - 1], &request->from,
                             &request->to, &back);
    else
        net_path_from_endpoint(table, path->destination_network->id, &request->from, &request->to,
                               &back);
    return rules_allow(filtering, &back, request);
}

static bool is_current(const struct filtering *filtering, const struct conntrack_entry *entry)
{
    return entry && entry->generation == filtering->overlay->generation;
}

static bool can_be_reply(const struct ip_packet *packet)
{
    if (packet->protocol == IPPROTO_TCP)
        return (packet->tcp_flags & (TH_SYN | TH_ACK)) != TH_SYN;
    return !ip_packet_is_icmp(packet) || packet->icmp == ICMP_KIND_ECHO_REPLY;
}

/* The key of a request to a group has no destination. */
static struct conntrack_key to_any_receiver(struct conntrack_key key)
{
    key.to = (union ibv_gid){0};
    return key;
}

/*
 * Whether a packet can be a reply although its request has no entry. The request may have gone to a
 * group. An idle TCP connection may have lost its entry, and its server may be the first to speak.
 */
static bool may_lack_entry(const struct filtering *filtering, const struct conntrack_key *request)
{
    struct conntrack_key group = to_any_receiver(*request);

    return can_be_reply(filtering->packet) &&
           (request->kind == IPPROTO_TCP ||
            conntrack_find(filtering->flows, &group, filtering->now_ns));
}

static bool admits_flow(const struct filtering *filtering, const struct conntrack_key *key)
{
    struct conntrack_key request = conntrack_reverse(key);
    const struct conntrack_entry *answered =
        can_be_reply(filtering->packet)
            ? conntrack_find(filtering->flows, &request, filtering->now_ns)
            : NULL;

    if (answered && (is_current(filtering, answered) || rules_allow_request(filtering, &request))) {
        keep(filtering, &request);
        return true;
    }

    /*
     * New rules have denied this TCP connection. Its server's packets must not count as requests,
     * or the client's packets would pass again as replies.
     */
    const struct conntrack_entry *own = conntrack_find(filtering->flows, key, filtering->now_ns);
    if (answered && !own && key->kind == IPPROTO_TCP)
        return false;
    if (is_current(filtering, own) || rules_allow(filtering, filtering->path, key)) {
        keep(filtering, key);
        return true;
    }

    if (own || !may_lack_entry(filtering, &request) || !rules_allow_request(filtering, &request))
        return false;
    keep(filtering, &request);
    return true;
}

/* Whether the packet is an ICMP error about a packet that its destination was allowed to send. */
static bool is_related(const struct filtering *filtering, const uint8_t *bytes)
{
    const struct ip_packet *error = filtering->packet;
    struct ip_packet quoted;

    if (error->icmp != ICMP_KIND_ERROR || !ip_packet_read_quoted(&quoted, error, bytes) ||
        !gid_equals(&quoted.source, &error->destination) ||
        (filtering->path->source_network && !gid_equals(&quoted.destination, &error->source)))
        return false;

    struct conntrack_key key = key_of(&quoted), reverse = conntrack_reverse(&key);
    return is_current(filtering, conntrack_find(filtering->flows, &key, filtering->now_ns)) ||
           is_current(filtering, conntrack_find(filtering->flows, &reverse, filtering->now_ns));
}

bool ip_filter_admits(struct ip_interface *interface, const struct net_path *path,
                      const struct ip_packet *packet, const uint8_t *bytes)
{
    const struct overlay *overlay = &interface->nic->overlay;
    struct filtering filtering = {&interface->conntrack, overlay, path, packet,
                                  overlay->engine->now_ns};
    struct conntrack_key key = key_of(packet);

    if (path->end == NET_PATH_TO_ENDPOINT)
        key.to = path->destination->address;
    if (likely(!packet->is_fragment))
        return is_related(&filtering, bytes) || admits_flow(&filtering, &key);

    /* Only the first fragment has ports. A receiver can do nothing with the others alone. */
    struct conntrack_key fragments = {key.from, key.to, .from_id = packet->fragment_id,
                                      .kind = KIND_FRAGMENTS};
    if (packet->is_later_fragment)
        return is_current(&filtering,
                          conntrack_find(filtering.flows, &fragments, filtering.now_ns)) ||
               rules_allow(&filtering, path, &key);
    if (!admits_flow(&filtering, &key))
        return false;
    keep(&filtering, &fragments);
    return true;
}

void ip_filter_note_group_request(struct ip_interface *interface, const struct ip_packet *packet)
{
    struct conntrack_key key = to_any_receiver(key_of(packet));

    conntrack_keep(&interface->conntrack, &key, interface->nic->engine->now_ns, DATAGRAM_LIFE_NS);
}
