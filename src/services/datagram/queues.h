/* One UD queue pair with its completion queue and its buffers: the carrier on a verbs device. */
#pragma once

#include "services/adapter/memory.h"
#include "services/datagram/routes.h"

#define QUEUES_BATCH 32
#define QUEUES_INLINE_BYTES 128

struct queues {
    struct carrier carrier;
    struct adapter adapter;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct registered memory; /* The receives' buffers, and then the sends'. */
    uint32_t stride, inline_bytes;
    bool has_failed;
    uint64_t unroutable;

    /* Receives complete in order, so these counts are all that there is to know of the buffers. */
    uint64_t arrived, taken, reposted;
    uint32_t next_arrival, next_take, next_repost; /* The same, modulo the depth. */
    struct datagram *arrivals;                     /* One for each buffer. */

    /* Sends that are not posted yet. */
    uint32_t batched;
    bool needs_signal;
    uint64_t signalled;
    struct ibv_send_wr requests[QUEUES_BATCH];
    struct ibv_sge pieces[QUEUES_BATCH][2];
    uint8_t inlined[QUEUES_BATCH][QUEUES_INLINE_BYTES];

    struct routes routes;
};

/* On zeroed memory. Returns 0 or a negative errno; call queues_close() either way. */
int queues_open(struct queues *queues, const struct site *site, uint32_t receive_depth,
                uint8_t traffic_class, struct reason *reason);

/* Afterwards the device reads no loan, and `has_failed` is set. Saying so twice is harmless. */
void queues_stop(struct queues *queues);
void queues_close(struct queues *queues);

/* Takes some completions. Returns how many. */
int queues_poll(struct queues *queues);

/* The next of the datagrams that wait, which lie side by side, and in `*count` how many do. */
static inline const struct datagram *queues_peek(const struct queues *queues, size_t *count)
{
    *count = min_u64(min_u64(queues->arrived - queues->taken, QUEUES_BATCH),
                     queues->carrier.receive_depth - queues->next_take);
    return &queues->arrivals[queues->next_take];
}

static inline void queues_consume(struct queues *queues, size_t count)
{
    queues->taken += count;
    queues->next_take += count;
    if (queues->next_take == queues->carrier.receive_depth)
        queues->next_take = 0;
}

/* Posts the sends that have been queued, and gives consumed buffers back to the device. */
void queues_flush(struct queues *queues);

/* Sends a byte to ourselves, so that `finished` will catch up with `sent`. There must be room. */
void queues_send_marker(struct queues *queues);
