/*
 * A fixed table of operations in progress: commands at an initiator, or incoming writes at a
 * target. Only the thread that owns the endpoint uses it.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "services/rma/wire.h"

enum slot_stage {
    STAGE_FREE,
    STAGE_QUEUED,   /* Waiting for the window. */
    STAGE_ASKED,    /* The REQUEST has been sent or, at a target, the FETCH. */
    STAGE_SUPPLIED, /* An initiator has sent a write's bytes. */
    STAGE_OVER,
};

struct rma_slot {
    struct list link;
    struct heap_node timer;
    /* The command's number, or the ticket. Modulo the table's size, it is the slot's index. */
    uint64_t id;
    enum slot_stage stage;
    bool is_incoming; /* A write for which this endpoint is the target. */
    uint32_t charge;  /* The packets that it holds of the window. */
    uint32_t missing; /* A bit for each packet that it awaits. */
    struct rma_header request;
    struct fv_rma_key key;
    struct endpoint_address address; /* The other end. */
};

/* A table of structures that each begin with a `struct rma_slot`. */
struct slots {
    char *all;
    size_t stride;
    uint32_t count;
    struct list free;
};

/*
 * IDs count up from a random `seed`, so packets from another run match no slot. Returns 0 or
 * -ENOMEM.
 */
int slots_init(struct slots *slots, uint32_t min_count, size_t stride, uint64_t seed);
void slots_destroy(struct slots *slots);

/* NULL if none is free. */
struct rma_slot *slots_take(struct slots *slots);
void slots_release(struct slots *slots, struct rma_slot *slot);

static inline struct rma_slot *slots_at(const struct slots *slots, uint64_t id)
{
    return (struct rma_slot *)(slots->all + (id & (slots->count - 1)) * slots->stride);
}

/* The slot that awaits a packet with this ID from this address, or NULL. */
static inline struct rma_slot *slots_find(const struct slots *slots, uint64_t id,
                                          const struct endpoint_address *from)
{
    struct rma_slot *slot = slots_at(slots, id);

    return slot->id == id && (slot->stage == STAGE_ASKED || slot->stage == STAGE_SUPPLIED) &&
                   endpoint_address_equals(&slot->address, from)
               ? slot
               : NULL;
}

static inline uint32_t slot_count_packets(const struct rma_slot *slot)
{
    return count_packets(slot->request.size, slot->request.packet_bytes);
}

/* Whether the packet is one that the slot still lacks, and has the right size. */
static inline bool slot_awaits(const struct rma_slot *slot, const struct rma_packet *part)
{
    uint32_t index = part->header.index;

    return index < PROTOCOL_MAX_REPLIES && slot->missing >> index & 1 &&
           part->payload_size == rma_part_size(&slot->request, index);
}
