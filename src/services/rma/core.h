/*
 * The RMA protocol, after 1RMA (Singhvi et al.). There are no connections. Each operation, of at
 * most 4 KiB, stands alone, and a target keeps no state for a client between operations.
 *
 *   initiator              target
 *   read:   REQUEST   ->
 *                     <-   DATA, in as many packets as needed
 *   write:  REQUEST   ->
 *                     <-   FETCH, with a ticket
 *           SUPPLY    ->   the bytes, with the ticket
 *                     <-   OUTCOME
 *
 * Data moves only after its receiver has asked for it and reserved receive buffers (window.h),
 * which prevents incast. That is why a write takes two round trips. The ticket is used once, so a
 * replayed write is never applied. A rekey is a write to the region's key. Every packet but a
 * REFUSAL is authenticated, and payloads are encrypted (cipher.h, outbox.h).
 *
 * A command (command.h) is never ordered or retransmitted: it succeeds or fails within its timeout.
 * Transfers (transfer.h) add any size, retries and congestion control on top.
 *
 * The core does no I/O and reads no clock. Only the thread that owns the endpoint calls it.
 */
#pragma once

#include "base/log.h"
#include "services/rma/cipher.h"
#include "services/rma/command.h"
#include "services/rma/outbox.h"
#include "services/rma/target.h"
#include "services/rma/transfer.h"
#include "services/rma/window.h"

/* Random for each run. */
struct rma_seed {
    struct incarnation_source incarnations;
    uint64_t first_command, first_ticket;
};

struct rma_core {
    struct protocol protocol;
    struct packet_io *io;
    /*
     * Set by the owner. Starts a new lookup of a silent peer, whose result goes to
     * peer_set_target().
     */
    void (*look_up)(struct fv_rma_peer *peer);
    struct fv_rma_options options;
    struct fv_rma_stats stats;
    uint64_t now_ns, forget_ns; /* `forget_ns` is when the cached keys will be wiped. */
    bool is_due;                /* advance() has work to do at once. */
    int failure;                /* Once set, nothing can be started. */

    struct heap timers;
    /*
     * For may_expire(): whether a timer is overdue, and the count of received packets at the latest
     * and the first check since it became so.
     */
    bool is_overdue;
    uint64_t received_by_last, received_by_first;

    struct window window;
    struct commands commands;
    struct rma_target target;
    struct transfers transfers;
    struct ciphers ciphers;
    struct outbox outbox;
    /* Holds a payload until its tag has been verified. */
    _Alignas(CACHE_LINE) uint8_t scratch[MAX_MTU_BYTES];
};

/* Checks the options, and replaces zeros by defaults. Returns 0, or -EINVAL with the cause. */
int rma_resolve_options(struct fv_rma_options *options, struct reason *reason);

/*
 * `core` must be zeroed, and the options resolved. Returns 0 or -ENOMEM; call rma_destroy() either
 * way.
 */
int rma_init(struct rma_core *core, const struct fv_rma_options *options, struct packet_io *io,
             const struct rma_seed *seed);

/* Ends every command and transfer with `status`. The next advance() reports them. */
void rma_stop(struct rma_core *core, int status);

/* Frees the core and its peers, and runs no callbacks. */
void rma_destroy(struct rma_core *core);

/* The rest is for this folder's modules. */

/* Decrypts into `scratch`. Returns whether the packet is authentic, and counts it if not. */
bool rma_open(struct rma_core *core, struct cipher *cipher, const struct rma_packet *packet);

void rma_set_timer(struct rma_core *core, struct rma_slot *slot, uint64_t due_ns);

/* Releases the slot's part of the window, cancels its timer and wipes its key. */
void rma_retire(struct rma_core *core, struct rma_slot *slot);
