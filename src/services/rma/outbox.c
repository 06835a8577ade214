#include "services/rma/outbox.h"

#include "base/copy.h"
#include "services/rma/core.h"

static uint32_t count_message_packets(const struct rma_message *message)
{
    return message->data ? count_packets(message->header.size, message->header.packet_bytes) : 1;
}

void outbox_add(struct rma_core *core, const struct rma_message *message)
{
    struct outbox *outbox = &core->outbox;
    uint32_t size = message->data ? message->header.size : 0;

    if (outbox->count == OUTBOX_MESSAGES || outbox->used_bytes + size > OUTBOX_BYTES)
        outbox_flush(core);

    struct rma_message *copy = &outbox->messages[outbox->count++];
    *copy = *message;
    if (message->data) {
        copy->data = outbox->bytes + outbox->used_bytes;
        copy_bytes(outbox->bytes + outbox->used_bytes, message->data, size);
        outbox->used_bytes += align_up(size, CACHE_LINE);
    }
    outbox->packets += count_message_packets(message);
}

static void send_message(struct rma_core *core, struct rma_message *message)
{
    struct rma_header *header = &message->header;
    const uint8_t *data = message->data;

    for (uint32_t i = 0, count = count_message_packets(message); i < count; i++) {
        uint32_t size = data ? rma_part_size(header, i) : 0;
        uint8_t *packet = core->io->send(core->io, &message->to, RMA_OVERHEAD_BYTES + size, NULL);

        header->index = data ? i : header->index;
        if (!ciphers_seal(&core->ciphers, &message->key, header,
                          data ? data + (size_t)i * header->packet_bytes : NULL, size, packet))
            /* The receiver will drop it, like a loss. */
            memset(packet, 0, RMA_OVERHEAD_BYTES + size);
        if (message->tag)
            memcpy(message->tag, packet + sizeof(*header), sizeof(*message->tag));
        core->stats.sent_packets++;
    }
}

void outbox_flush(struct rma_core *core)
{
    struct outbox *outbox = &core->outbox;

    if (!outbox->count)
        return;

    /* Without a new incarnation, the batch is lost. */
    bool may_seal = ciphers_begin_batch(&core->ciphers);
    for (uint32_t i = 0; i < outbox->count; i++) {
        struct rma_message *message = &outbox->messages[i];

        if (may_seal)
            send_message(core, message);
        WIPE(message->key);
        if (message->data && message->header.operation == FV_RMA_REKEY)
            explicit_bzero((void *)message->data, message->header.size);
    }
    outbox->count = outbox->packets = outbox->used_bytes = 0;
}

uint32_t outbox_room(const struct rma_core *core)
{
    return packet_io_room(core->io) - core->outbox.packets;
}
