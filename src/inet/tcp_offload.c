#include "inet/tcp_offload.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "inet/checksum.h"
#include "roce/ip.h"

#define TH_CWR 0x80

static struct tcphdr read_tcp(const struct ip_packet *packet, const uint8_t *bytes)
{
    struct tcphdr header;

    memcpy(&header, bytes + packet->transport_offset, sizeof(header));
    return header;
}

void tcp_offload_finish_segment(const struct ip_packet *whole, const struct tcp_segment *segment,
                                bool has_checksum, uint8_t *bytes)
{
    struct tcphdr header = read_tcp(whole, bytes);
    struct ip_packet part = *whole;

    part.size = whole->payload_offset + segment->size;
    ip_packet_update(&part, segment->index, bytes);

    header.seq = htobe32(be32toh(header.seq) + segment->offset);
    if (segment->index)
        header.th_flags &= ~TH_CWR;
    if (part.size + segment->offset < whole->size)
        header.th_flags &= ~(TH_FIN | TH_PUSH);
    memcpy(bytes + part.transport_offset, &header, sizeof(header));

    uint32_t tcp_size = part.size - part.transport_offset;
    if (has_checksum)
        checksum_write(checksum_pseudo_header(&part, tcp_size), bytes + part.transport_offset,
                       tcp_size, offsetof(struct tcphdr, check));
}

static bool is_plain_data(const struct ip_packet *packet)
{
    return packet->protocol == IPPROTO_TCP && !packet->is_fragment &&
           packet->transport_offset ==
               (ip_packet_is_v4(packet) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES) &&
           (packet->tcp_flags & ~TH_PUSH) == TH_ACK && packet->size > packet->payload_offset;
}

bool tcp_merge_start(struct tcp_merge *merge, const uint8_t *bytes, uint32_t size)
{
    struct ip_packet *packet = &merge->packet;

    if (!ip_packet_read(packet, bytes, size) || packet->protocol != IPPROTO_TCP ||
        packet->is_fragment)
        return false;
    merge->segment_size = packet->size - packet->payload_offset;
    merge->count = 1;
    merge->is_complete = !is_plain_data(packet) || packet->tcp_flags & TH_PUSH;
    memcpy(merge->headers, bytes, packet->payload_offset);
    return true;
}

static bool has_same_headers(const struct tcp_merge *merge, const struct ip_packet *next,
                             const uint8_t *bytes)
{
    const struct ip_packet *first = &merge->packet;
    uint32_t options = first->transport_offset + sizeof(struct tcphdr);

    return gid_equals(&first->source, &next->source) &&
           gid_equals(&first->destination, &next->destination) &&
           first->source_port == next->source_port &&
           first->destination_port == next->destination_port &&
           first->traffic_class == next->traffic_class && first->hop_limit == next->hop_limit &&
           first->payload_offset == next->payload_offset &&
           memcmp(merge->headers + options, bytes + options, first->payload_offset - options) == 0;
}

bool tcp_merge_add(struct tcp_merge *merge, const uint8_t *bytes, uint32_t size)
{
    struct ip_packet *packet = &merge->packet, next;

    if (merge->is_complete || !ip_packet_read(&next, bytes, size) || !is_plain_data(&next) ||
        !has_same_headers(merge, &next, bytes))
        return false;

    struct tcphdr first = read_tcp(packet, merge->headers), header = read_tcp(&next, bytes);
    uint32_t payload_size = next.size - next.payload_offset;
    if (be32toh(header.seq) != be32toh(first.seq) + packet->size - packet->payload_offset ||
        header.ack_seq != first.ack_seq || header.window != first.window ||
        payload_size > merge->segment_size || packet->size + payload_size > IP_MAXPACKET)
        return false;
    packet->size += payload_size;
    packet->tcp_flags = next.tcp_flags;
    merge->count++;
    merge->is_complete = payload_size < merge->segment_size || next.tcp_flags & TH_PUSH;
    return true;
}

void tcp_merge_finish(struct tcp_merge *merge)
{
    const struct ip_packet *packet = &merge->packet;
    struct tcphdr header = read_tcp(packet, merge->headers);

    ip_packet_update(packet, 0, merge->headers);
    header.th_flags = packet->tcp_flags;
    header.check =
        checksum_fold(checksum_pseudo_header(packet, packet->size - packet->transport_offset));
    memcpy(merge->headers + packet->transport_offset, &header, sizeof(header));
}
