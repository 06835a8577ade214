/*
 * Implements `struct packet_io` on a verbs device, with one UD QP, one CQ and their buffers. Sends
 * are posted in batches, and most are unsignalled. Only the thread that owns the endpoint calls
 * this module.
 */
#pragma once

#include "services/adapter/memory.h"
#include "services/datagram/routes.h"

#define QUEUES_BATCH 32
#define QUEUES_INLINE_BYTES 128

struct queues {
    struct packet_io io;
    struct adapter adapter;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct registered memory; /* Receive buffers, send buffers, and lines for short sends. */
    uint32_t stride, inline_bytes;
    bool has_failed;
    uint64_t unroutable;

    /* Receives complete in order, so three counters describe the state of all receive buffers. */
    uint64_t arrived, taken, reposted;
    uint32_t next_arrival, next_take, next_repost; /* Those counters modulo the depth. */
    struct datagram *arrivals;                     /* One for each buffer. */

    /* The batch of sends that has not been posted yet. */
    uint32_t batched;
    bool needs_signal;
    uint64_t signalled;
    struct ibv_send_wr requests[QUEUES_BATCH];
    struct ibv_sge sges[QUEUES_BATCH][2];
    uint8_t inlined[QUEUES_BATCH][QUEUES_INLINE_BYTES];

    struct routes routes;
};

/* `queues` must be zeroed. Returns 0 or a negative errno; call queues_close() either way. */
int queues_open(struct queues *queues, const struct adapter_spec *spec, uint32_t receive_depth,
                uint8_t traffic_class, struct reason *reason);

/* Destroys the QP, so that the device reads no more buffers, and sets `has_failed`. Idempotent. */
void queues_stop(struct queues *queues);
void queues_close(struct queues *queues);

/* Polls the CQ once. Returns the number of completions. */
int queues_poll(struct queues *queues);

/* Returns an array of `*count` received datagrams that have not been consumed. */
static inline const struct datagram *queues_peek(const struct queues *queues, size_t *count)
{
    *count = min_u64(min_u64(queues->arrived - queues->taken, QUEUES_BATCH),
                     queues->io.receive_depth - queues->next_take);
    return &queues->arrivals[queues->next_take];
}

static inline void queues_consume(struct queues *queues, size_t count)
{
    queues->taken += count;
    queues->next_take += count;
    if (queues->next_take == queues->io.receive_depth)
        queues->next_take = 0;
}

/* Posts the queued sends, and reposts the consumed receive buffers. */
void queues_flush(struct queues *queues);

/*
 * Sends a signalled byte to this endpoint, so that `completed` catches up with `sent`. There must
 * be room for it.
 */
void queues_send_marker(struct queues *queues);
