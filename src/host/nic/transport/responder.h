/*
 * A QP's responder checks a peer's request against the QP's state and keys, and executes the
 * request. Loopback and the wire share this code. On loopback it runs in the requester's turn, and
 * uses the requester's DMA queue. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* A datagram that finds no room in a bounce buffer is retried after this long. */
#define NO_BUFFER_WAIT_NS (10 * MICROSECOND)

/* A part of a message's payload, with the DMA queue and tag with which to write the part. */
struct fragment {
    uint32_t offset;
    uint32_t size;
    const uint8_t *data;
    struct span source; /* If `data` is NULL, the unmapped bytes that dma_pull() is to read. */
    struct dma_queue *dma;
    uint32_t tag;
};

/* What a datagram carries besides its `struct message`. */
struct ud_header {
    uint32_t source_qpn, qkey;
    const uint8_t *bytes; /* The GRH area, then the payload. */
};

void responder_init(struct qp *qp);

/*
 * Places the next fragment of a SEND or WRITE, or the start of the fragment, and sets
 * `fragment->size` to the bytes placed. The message completes with its last byte. An error also
 * fails a reliable responder.
 */
enum verdict responder_place(struct qp *qp, const struct message *message,
                             struct fragment *fragment);

/*
 * Receives a datagram whole or not at all, because many QPs may be sending to this QP. A retry is
 * useful only after VERDICT_NO_BUFFER.
 */
enum verdict responder_receive_datagram(struct qp *qp, const struct message *message,
                                        const struct ud_header *header);

/*
 * Checks and executes a FLUSH. The caller must have waited until the QP's earlier writes have
 * landed, which is all that global visibility needs.
 */
enum verdict responder_execute_flush(struct qp *qp, const struct message *message,
                                     const struct flush_scope *scope);

/* Checks an atomic or an ATOMIC WRITE, and finds its word. */
enum verdict responder_locate_word(struct qp *qp, const struct message *message, struct span *word);

/*
 * Checks a READ, and finds its bytes at `offset`. On entry `span->size` is the most that the caller
 * wants.
 */
enum verdict responder_locate_read(struct qp *qp, const struct message *message, uint32_t offset,
                                   struct span *span);

/*
 * Checks only a READ's access rights, and finds its bytes, with no effect on the QP's state.
 * Fetching ahead uses this.
 */
bool responder_peek_read(struct qp *qp, const struct message *message, uint32_t offset,
                         struct span *span);

/*
 * Records that `size` bytes at `offset` have been executed, and finishes the message at its last
 * byte.
 */
void responder_advance(struct qp *qp, const struct message *message, uint32_t offset,
                       uint32_t size);

/* Accounts for a WQE burst of `size` bytes, which ended at `message->next_psn`. */
void responder_end_burst(struct qp *qp, const struct message *message, uint64_t size);

/* Fails a reliable QP for a request that the QP cannot execute, and returns `verdict`. */
enum verdict responder_refuse(struct qp *qp, enum verdict verdict);

/*
 * For a QP in the error state, completes the next receive as flushed. Returns false if there is
 * none.
 */
bool responder_flush_one(struct qp *qp);
