/*
 * Holds outgoing messages in clear, and then seals them as one batch under a new incarnation.
 *
 * The order of those two steps keeps two copies of a process or of a virtual machine from using one
 * nonce for different packets. A message's header, key and payload are copied here before the
 * incarnation is drawn. If a snapshot is taken before the draw, the copies draw different
 * incarnations. If it is taken after the draw, the copies finish the batch with identical packets,
 * which reveal no more than a duplicate does. A payload that was sealed in place would not do,
 * because another thread could change it differently in each copy.
 *
 * Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include "services/rma/cipher.h"

#define OUTBOX_MESSAGES 32
#define OUTBOX_BYTES (8 * FV_RMA_MAX_COMMAND_SIZE)

struct rma_message {
    struct rma_header header;
    struct endpoint_address to;
    struct fv_rma_key key; /* The client's. */
    const uint8_t *data;   /* The operation's bytes, or NULL for one packet with no payload. */
    struct rma_tag *tag;   /* If not NULL, gets the last packet's tag when that is sealed. */
};

struct outbox {
    uint32_t count, packets, used_bytes;
    struct rma_message messages[OUTBOX_MESSAGES];
    _Alignas(CACHE_LINE) uint8_t bytes[OUTBOX_BYTES];
};

struct rma_core;

/*
 * Copies a message and its data, after flushing the outbox if that is full. outbox_room() must be
 * enough for the message's packets.
 */
void outbox_add(struct rma_core *core, const struct rma_message *message);

/* Seals and sends every message, and wipes the keys that the outbox held. */
void outbox_flush(struct rma_core *core);

/* The room, in packets, that the send queue will have after a flush. */
uint32_t outbox_room(const struct rma_core *core);
