/*
 * The protocol, after 1RMA (Singhvi et al.), with no I/O and no clock. Each operation stands alone:
 * nothing here orders or repeats one, and a target keeps nothing of a client between two.
 */
#pragma once

#include "base/log.h"
#include "services/rma/cipher.h"
#include "services/rma/command.h"
#include "services/rma/target.h"
#include "services/rma/transfer.h"
#include "services/rma/window.h"

/* Random for each run. */
struct rma_seed {
    struct rma_incarnation incarnation;
    uint64_t first_command, first_ticket;
};

struct rma_core {
    struct protocol protocol;
    struct carrier *carrier;
    /* The owner's. A peer is silent: look it up again, and tell peer_learn(). */
    void (*look_up)(struct fv_rma_peer *peer);
    struct fv_rma_options options;
    struct fv_rma_stats stats;
    uint64_t now_ns, forget_ns;
    bool is_due; /* The application has given it work. */
    int failure; /* Once set, nothing can be started. */

    struct heap timers;
    /* While a timer is overdue, the count of received packets when last seen, and when first. */
    bool is_overdue;
    uint64_t received_by_last, received_by_first;

    struct window window;
    struct commands commands;
    struct rma_target target;
    struct transfers transfers;
    struct ciphers ciphers;
    _Alignas(CACHE_LINE) uint8_t scratch[MOST_MTU_BYTES]; /* A payload, until it has verified. */
};

/* Checks the numbers, and puts defaults in place of zeros. Returns 0, or -EINVAL with the cause. */
int rma_settle_options(struct fv_rma_options *options, struct reason *reason);

/* On zeroed memory, with settled options. Returns 0 or -ENOMEM; call rma_destroy() either way. */
int rma_init(struct rma_core *core, const struct fv_rma_options *options, struct carrier *carrier,
             const struct rma_seed *seed);

/* Ends every command and transfer with `status`. The application hears at the next advance. */
void rma_stop(struct rma_core *core, int status);

/* Tells nobody. It frees the peers too. */
void rma_destroy(struct rma_core *core);

/* The rest is for its parts. */

/* Sends a packet, or with `data` all those of the operation. Returns the last one's tag. */
struct rma_tag rma_send(struct rma_core *core, struct cipher *cipher,
                        const struct endpoint_place *to, struct rma_header header,
                        const uint8_t *data);

/* Decrypts into `scratch`. Returns whether the packet is authentic, and counts it if not. */
bool rma_open(struct rma_core *core, struct cipher *cipher, const struct rma_packet *packet);

void rma_set_timer(struct rma_core *core, struct rma_slot *slot, uint64_t due_ns);

/* Takes back the slot's room, timer and key. */
void rma_retire(struct rma_core *core, struct rma_slot *slot);
