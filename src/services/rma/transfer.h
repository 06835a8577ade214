/* Transfers of any size, as commands: cutting them up, congestion control, and trying again. */
#pragma once

#include "sched/aimd.h"
#include "sched/fair.h"
#include "services/rma/command.h"
#include "services/rma/keyring.h"

/* The transfers of one flow and class. They take turns, a command each. */
struct lane {
    struct fair_node node;
    struct rma_flow *flow;
    struct list transfers; /* Those with something to send. */
    uint32_t in_flight;
};

/* One destination and direction. */
struct rma_flow {
    struct aimd window;
    struct heap_node pace;
    uint64_t round_trip_ns, deviation_ns; /* Smoothed. Zero until one is known. */
    uint32_t back_off;                    /* Doublings of the timeout. */
    uint64_t backed_off_ns, succeeded_ns;
    struct lane lanes[FV_RMA_CLASSES];
};

struct fv_rma_peer {
    struct rma_core *core;
    struct list link;
    void *contact; /* The owner's, with `user` and `lookup_status`. */
    struct list user;
    int lookup_status;
    struct endpoint_place place;
    uint32_t packet_bytes, chunk_bytes;
    uint8_t most_urgent; /* As the target last said. */
    struct keyrings keyrings;
    struct rma_flow reads, writes;
};

struct transfers {
    struct aimd window; /* The local one. */
    struct fair_node root, classes[FV_RMA_CLASSES];
    struct heap paced;
    struct list peers, finished;
};

void transfers_init(struct transfers *transfers, uint32_t most_commands);
void transfers_destroy(struct rma_core *core);

/* It can be used once it has learnt a card. NULL without memory. */
struct fv_rma_peer *peer_create(struct rma_core *core);
void peer_learn(struct fv_rma_peer *peer, const struct endpoint_card *card);

/* Ends all that it has under way. The application hears at the next advance. */
void peer_cancel(struct fv_rma_peer *peer, int status);
void peer_destroy(struct fv_rma_peer *peer);

/* As the public functions. */
int peer_add_grant(struct fv_rma_peer *peer, const struct fv_rma_grant *grant);
void peer_drop_grants(struct fv_rma_peer *peer, uint32_t region);
int transfer_start(struct fv_rma_peer *peer, const struct fv_rma_transfer *order);

/* For the core. */
void transfer_note_end(const struct rma_command *command);
bool transfers_tell(struct rma_core *core);
void transfers_feed(struct rma_core *core);
uint64_t transfers_deadline_ns(const struct transfers *transfers);
