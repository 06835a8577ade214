/* A QP's responder: it checks a peer's request against its own state and keys, and executes it. */
#pragma once

#include "host/nic/verbs/qp.h"

/* A datagram that finds no room in a bounce buffer is offered again after so long. */
#define NO_BUFFER_WAIT_NS (10 * MICROSECOND)

/* A part of a message's payload, on its way through `stream`. */
struct fragment {
    uint32_t offset;
    uint32_t size;
    const uint8_t *data;
    struct span source; /* If `data` is NULL: where a kernel copy is to take the bytes from. */
    struct dma_queue *dma;
    uint32_t tag;
};

/* What a datagram has beyond its message. */
struct ud_header {
    uint32_t source_qpn, qkey;
    const uint8_t *bytes; /* The GRH area, then the payload. */
};

void responder_init(struct qp *qp);

/*
 * Places the next fragment of a SEND or WRITE, or its start: `fragment->size` becomes the bytes
 * taken. The message completes with its last byte. A refusal fails an RC QP too.
 */
enum verdict responder_place(struct qp *qp, const struct message *message,
                             struct fragment *fragment);

/*
 * Takes a datagram whole or not at all, since many QPs may be sending here. Only after
 * VERDICT_CONGESTED is it worth offering again.
 */
enum verdict responder_receive_datagram(struct qp *qp, const struct message *message,
                                        const struct ud_header *header);

/* Checks an atomic, and finds its word. */
enum verdict responder_locate_word(struct qp *qp, const struct message *message, struct span *word);

/* Checks a READ, and finds its bytes at `offset`. `span->size` comes in as the most wanted. */
enum verdict responder_locate_read(struct qp *qp, const struct message *message, uint32_t offset,
                                   struct span *span);

/* The same with no effect on the QP, for a READ whose time has not come. */
bool responder_peek_read(struct qp *qp, const struct message *message, uint32_t offset,
                         struct span *span);

/* The bytes that were located, or their start, have gone to the requester. */
void responder_advance(struct qp *qp, const struct message *message, uint32_t offset,
                       uint32_t size);

/* Accounts for a WQE burst of `size` bytes, which ended at `message->next_psn`. */
void responder_end_burst(struct qp *qp, const struct message *message, uint64_t size);

/* Fails an RC QP for a request that it cannot carry out, and returns `verdict`. */
enum verdict responder_refuse(struct qp *qp, enum verdict verdict);

/* In the error state: completes the next receive as flushed. Returns false if there is none. */
bool responder_flush_one(struct qp *qp);
