#include "host/nic/link/inbox.h"

#include "host/nic/port/port.h"
#include "sched/shared_limit.h"

void inbox_init(struct inbox *inbox)
{
    list_init(&inbox->free_rx_buffers);
    list_init(&inbox->free_rx_packets);
    for (uint32_t i = 0; i < INBOX_RX_BUFFERS; i++)
        list_append(&inbox->free_rx_buffers, &inbox->rx_buffers[i].link);
}

struct rx_buffer *inbox_take_rx_buffer(struct inbox *inbox)
{
    struct rx_buffer *rx_buffer = list_first(&inbox->free_rx_buffers, struct rx_buffer, link);

    list_remove(&rx_buffer->link);
    rx_buffer->users = 1;
    inbox->rx_buffers_in_use++;
    return rx_buffer;
}

void inbox_release_rx_buffer(struct inbox *inbox, struct rx_buffer *rx_buffer)
{
    if (--rx_buffer->users)
        return;
    list_prepend(&inbox->free_rx_buffers, &rx_buffer->link);
    inbox->rx_buffers_in_use--;
}

static struct rx_packet *take_rx_packet(struct inbox *inbox)
{
    inbox->rx_packets_in_use++;
    if (list_is_empty(&inbox->free_rx_packets))
        return &inbox->rx_packets[inbox->rx_packets_ever_used++];

    struct rx_packet *rx_packet = list_first(&inbox->free_rx_packets, struct rx_packet, link);
    list_remove(&rx_packet->link);
    return rx_packet;
}

struct rx_packet *inbox_add(struct inbox *inbox, struct port_tenant *tenant,
                            const struct parsed_packet *parsed)
{
    if (!shared_limit_admits(tenant->backlog.packets + 1, inbox->rx_packets_in_use + 1,
                             INBOX_RX_PACKETS))
        return NULL;

    struct rx_packet *rx_packet = take_rx_packet(inbox);
    tenant->backlog.packets++;
    list_init(&rx_packet->link);
    rx_packet->tenant = tenant;
    rx_packet->av = *parsed->av;
    rx_packet->size = parsed->size;
    rx_packet->packet = parsed->packet;
    rx_packet->is_started = false;
    if (likely(parsed->rx_buffer && inbox->rx_buffers_in_use <= INBOX_RX_BUFFERS - INBOX_BATCH)) {
        rx_packet->rx_buffer = parsed->rx_buffer;
        rx_packet->rx_buffer->users++;
        rx_packet->bytes = parsed->bytes;
    } else {
        rx_packet->rx_buffer = NULL;
        rx_packet->bytes = memcpy(rx_packet->copy, parsed->bytes, parsed->size);
        rx_packet->packet.payload = rx_packet->copy + (parsed->packet.payload - parsed->bytes);
    }
    return rx_packet;
}

void inbox_discard(struct inbox *inbox, struct rx_packet *rx_packet)
{
    if (rx_packet->rx_buffer)
        inbox_release_rx_buffer(inbox, rx_packet->rx_buffer);
    rx_packet->tenant->backlog.packets--;
    inbox->rx_packets_in_use--;
    list_remove(&rx_packet->link);
    list_prepend(&inbox->free_rx_packets, &rx_packet->link);
}
