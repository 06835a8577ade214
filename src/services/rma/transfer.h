/*
 * Splits transfers of any size into commands, retries the commands that fail, and controls
 * congestion.
 *
 * As in 1RMA, a command's delay has two parts, and each drives an AIMD window (sched/aimd.h). The
 * delay before dispatch shows congestion at this endpoint, and drives one local window. The rest
 * shows congestion on the path or at the target, and drives a window per flow. A command needs room
 * in both. A fair queue picks the next command by class, and then by flow.
 *
 * Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include "sched/aimd.h"
#include "sched/fair.h"
#include "services/rma/command.h"
#include "services/rma/keyring.h"

/* The transfers of one flow and class. They take turns, one command each. */
struct class_queue {
    struct fair_node node;
    struct rma_flow *flow;
    struct list transfers; /* The transfers that have something to send. */
    uint32_t in_flight;
};

/* The traffic to one peer in one direction. */
struct rma_flow {
    struct aimd window;
    struct heap_node pace;
    uint64_t round_trip_ns, deviation_ns; /* Smoothed. Zero until one is known. */
    uint32_t back_off;                    /* Doublings of the timeout. */
    uint64_t backed_off_ns, succeeded_ns;
    struct class_queue queues[FV_RMA_CLASSES];
};

struct fv_rma_peer {
    struct rma_core *core;
    struct list link;
    void *directory_entry; /* This and the next two fields are for rma.c's lookups. */
    struct list user;
    int lookup_status;
    struct endpoint_address address;
    uint32_t packet_bytes, chunk_bytes;
    uint8_t highest_class; /* The highest class that the target says it is serving. */
    struct keyrings keyrings;
    struct rma_flow reads, writes;
};

struct transfers {
    struct aimd window; /* The local window. */
    struct fair_node root, classes[FV_RMA_CLASSES];
    struct heap paced;
    struct list peers, finished;
};

void transfers_init(struct transfers *transfers, uint32_t max_commands);
void transfers_destroy(struct rma_core *core);

/* Returns NULL if out of memory. The peer is usable after peer_set_target(). */
struct fv_rma_peer *peer_create(struct rma_core *core);
void peer_set_target(struct fv_rma_peer *peer, const struct endpoint_info *info);

/* Ends the peer's commands and transfers with `status`. The next advance() reports them. */
void peer_cancel(struct fv_rma_peer *peer, int status);
void peer_destroy(struct fv_rma_peer *peer);

/* These implement fv_rma_add_grant(), fv_rma_drop_grants() and fv_rma_start(). */
int peer_add_grant(struct fv_rma_peer *peer, const struct fv_rma_grant *grant);
void peer_drop_grants(struct fv_rma_peer *peer, uint32_t region);
int transfer_start(struct fv_rma_peer *peer, const struct fv_rma_transfer *params);

/* For the core. */
void transfer_note_end(const struct rma_command *command);
bool transfers_call_back(struct rma_core *core);
void transfers_issue(struct rma_core *core);
uint64_t transfers_deadline_ns(const struct transfers *transfers);
