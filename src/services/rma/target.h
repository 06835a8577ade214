/*
 * The target's side. A read is answered at once and needs no state. A write holds a slot until its
 * bytes arrive. Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include "services/rma/slot.h"

struct rma_core;

struct rma_region {
    uint8_t *bytes;
    uint64_t size;
    uint64_t generation; /* Changes with the key. Zero: there is no such region. */
    uint32_t operations;
    struct fv_rma_key key;
};

struct rma_target {
    struct rma_region *regions;
    uint32_t region_count;
    uint64_t generation;
    struct slots writes;
    /* Per slot, collects a write so that it is applied whole. */
    uint8_t (*staging)[FV_RMA_MAX_COMMAND_SIZE];
    uint8_t highest_class; /* The highest class that was recently served. */
    uint64_t highest_class_until_ns;
};

/* Returns 0 or -ENOMEM; call target_destroy() either way. */
int target_init(struct rma_target *target, const struct fv_rma_options *options, uint64_t seed);
void target_destroy(struct rma_target *target);

/* These implement fv_rma_expose() and fv_rma_withdraw(). */
int target_expose(struct rma_target *target, uint32_t number, void *memory, size_t size,
                  uint32_t operations, const struct fv_rma_key *key);
int target_withdraw(struct rma_core *core, uint32_t number);

/* For the core. */
void target_take_request(struct rma_core *core, const struct rma_packet *packet);
void target_fetch(struct rma_core *core, struct rma_slot *slot);
void target_take_supply(struct rma_core *core, const struct rma_packet *packet);
void target_expire(struct rma_core *core, struct rma_slot *slot);
