#include "tools/relay/pump.h"

#include <linux/virtio_net.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "inet/checksum.h"
#include "inet/tcp_offload.h"

#define MOST_MERGED_SEGMENTS 128
/* The directions take turns, so that a stream does not delay its own acknowledgements. */
#define FRAMES_PER_PASS 16

static bool tx_has_room(const struct ip_page *page)
{
    return page->tx.head - page->tx.tail + IP_MAX_SLOT_BYTES <= IP_TX_RING_BYTES;
}

static bool rx_has_frames(const struct ip_page *page)
{
    return page->rx.head != page->rx.tail;
}

/* The kernel has put the sum of the pseudo-header into the checksum's field. */
static void complete_checksum(const struct virtio_net_hdr *offloads, uint8_t *frame, uint32_t size)
{
    if (offloads->csum_start + offloads->csum_offset + sizeof(uint16_t) > size)
        return;

    uint16_t checksum =
        ~checksum_fold(checksum_add(0, frame + offloads->csum_start, size - offloads->csum_start));
    /* To UDP, zero means that there is no checksum. */
    checksum = checksum ? checksum : UINT16_MAX;
    memcpy(frame + offloads->csum_start + offloads->csum_offset, &checksum, sizeof(checksum));
}

/* Returns whether the tap device had a frame. */
static bool transmit_frame(const struct pump *pump)
{
    struct ip_page *page = pump->page;
    uint8_t *place = page->tx_bytes + page->tx.head % IP_TX_RING_BYTES;
    struct virtio_net_hdr offloads;
    struct ip_slot slot = {0};
    struct iovec parts[] = {{&offloads, sizeof(offloads)},
                            {place + sizeof(slot), IP_MAX_SLOT_BYTES - sizeof(slot)}};
    ssize_t size = readv(pump->tap_fd, parts, ARRAY_SIZE(parts));

    if (size < (ssize_t)sizeof(offloads))
        return false;
    slot.size = min_u64(size - sizeof(offloads), parts[1].iov_len);
    if (offloads.gso_type != VIRTIO_NET_HDR_GSO_NONE)
        slot.segment_size = offloads.gso_size;
    else if (offloads.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
        complete_checksum(&offloads, parts[1].iov_base, slot.size);
    memcpy(place, &slot, sizeof(slot));
    page->tx.head += ip_slot_span(slot.size);
    page->doorbell = 1;
    return true;
}

static bool transmit(const struct pump *pump)
{
    uint32_t count = 0;

    while (count < FRAMES_PER_PASS && tx_has_room(pump->page) && transmit_frame(pump))
        count++;
    if (count && pump->engine->asleep)
        eventfd_write(pump->wake_fd, 1);
    return count;
}

/* Returns the frame at a position of the receive ring. */
static uint8_t *read_slot(struct ip_page *page, uint32_t position, struct ip_slot *slot)
{
    uint8_t *place = page->rx_bytes + position % IP_RX_RING_BYTES;

    memcpy(slot, place, sizeof(*slot));
    return place + sizeof(*slot);
}

/* Adds the segments from `*position` on that continue the merge, with a part for each payload. */
static void merge_segments(struct ip_page *page, struct tcp_merge *merge, uint32_t *position,
                           uint32_t head, struct iovec *payloads)
{
    uint32_t skipped = ETH_HLEN + merge->packet.payload_offset;

    while (*position != head && merge->count < MOST_MERGED_SEGMENTS) {
        uint32_t earlier_size = merge->packet.size;
        struct ip_slot slot;
        uint8_t *frame = read_slot(page, *position, &slot);

        if (!slot.is_verified || !tcp_merge_add(merge, frame + ETH_HLEN, slot.size - ETH_HLEN))
            return;
        *payloads++ = (struct iovec){frame + skipped, merge->packet.size - earlier_size};
        *position += ip_slot_span(slot.size);
    }
}

static struct virtio_net_hdr offloads_of(const struct tcp_merge *merge)
{
    uint8_t type =
        ip_packet_is_v4(&merge->packet) ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;

    return (struct virtio_net_hdr){
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .gso_type = merge->count > 1 ? type : VIRTIO_NET_HDR_GSO_NONE,
        .hdr_len = ETH_HLEN + merge->packet.payload_offset,
        .gso_size = merge->segment_size,
        .csum_start = ETH_HLEN + merge->packet.transport_offset,
        .csum_offset = offsetof(struct tcphdr, check),
    };
}

/* A write fails if the interface is down, and the frame is then lost as on any other link. */
static void receive_frame(const struct pump *pump, uint32_t head)
{
    struct ip_slot slot;
    uint32_t position = pump->page->rx.tail, count = 2;
    uint8_t *frame = read_slot(pump->page, position, &slot);
    struct virtio_net_hdr offloads = {.flags = slot.is_verified ? VIRTIO_NET_HDR_F_DATA_VALID : 0};
    struct iovec parts[1 + MOST_MERGED_SEGMENTS];
    struct tcp_merge merge;

    parts[0] = (struct iovec){&offloads, sizeof(offloads)};
    parts[1] = (struct iovec){frame, slot.size};
    position += ip_slot_span(slot.size);
    if (slot.is_verified && tcp_merge_start(&merge, frame + ETH_HLEN, slot.size - ETH_HLEN)) {
        merge_segments(pump->page, &merge, &position, head, parts + 2);
        count = 1 + merge.count;
        tcp_merge_finish(&merge);
        memcpy(frame + ETH_HLEN, merge.headers, merge.packet.payload_offset);
        offloads = offloads_of(&merge);
    }
    (void)!writev(pump->tap_fd, parts, (int)count);
    pump->page->rx.tail = position;
}

static bool receive(const struct pump *pump)
{
    uint32_t count = 0;

    for (; count < FRAMES_PER_PASS && rx_has_frames(pump->page); count++)
        receive_frame(pump, pump->page->rx.head);
    return count;
}

/* Sleeps for at most `timeout_ns`, unless there is work. PUMP_TIMED_OUT means to go on. */
static enum pump_outcome await_work(const struct pump *pump, uint64_t timeout_ns)
{
    struct ip_page *page = pump->page;
    bool needs_room = !tx_has_room(page);
    struct pollfd watched[] = {{.fd = pump->tap_fd, .events = needs_room ? 0 : POLLIN},
                               {.fd = pump->event_fd, .events = POLLIN}};
    struct event_message event = {IP_EVENT_WAKE, 0};

    page->relay_waits = IP_WAITS_FOR_FRAMES | (needs_room ? IP_WAITS_FOR_ROOM : 0);

    bool has_work = rx_has_frames(page) || (needs_room && tx_has_room(page));
    struct timespec timeout = clock_timespec(has_work ? 0 : timeout_ns);
    ppoll(watched, ARRAY_SIZE(watched), &timeout, NULL);
    page->relay_waits = 0;
    if (watched[1].revents && recv(pump->event_fd, &event, sizeof(event), MSG_DONTWAIT) == 0)
        return PUMP_DISCONNECTED;
    return event.type == IP_EVENT_DETACH || watched[0].revents & POLLERR ? PUMP_DETACHED
                                                                         : PUMP_TIMED_OUT;
}

enum pump_outcome pump_run(const struct pump *pump, uint64_t until_ns)
{
    enum pump_outcome outcome = PUMP_TIMED_OUT;

    for (uint64_t now_ns; outcome == PUMP_TIMED_OUT && (now_ns = clock_now_ns()) < until_ns;) {
        bool has_received = receive(pump);

        if (!transmit(pump) && !has_received)
            outcome = await_work(pump, until_ns - now_ns);
    }
    return outcome == PUMP_TIMED_OUT ? await_work(pump, 0) : outcome;
}
