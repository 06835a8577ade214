/*
 * 1RMA's solicitation window. It reserves receive buffers for data before the data is asked for, so
 * the receive queue cannot overflow with it. A read reserves at the initiator, and a write at the
 * target. Operations wait in a FIFO per class. Only the thread that owns the endpoint calls this
 * module.
 */
#pragma once

#include "sched/fair.h"
#include "services/rma/slot.h"

/* Each class has eight times the weight of the class below, so no class starves. */
static inline uint32_t class_weight(uint32_t service_class)
{
    return 1 << 3 * service_class;
}

/* An operation's cost in the fair queue: a nanosecond per byte. */
static inline uint64_t class_cost_ns(uint32_t size)
{
    return RMA_OVERHEAD_BYTES + size;
}

struct fifo {
    struct fair_node node;
    struct list slots;
};

struct window {
    uint32_t free_packets;
    struct fair_node root;
    struct fifo fifos[FV_RMA_CLASSES];
};

void window_init(struct window *window, uint32_t packets);
void window_enqueue(struct window *window, struct rma_slot *slot);

/* Reserves room for the next operation and returns it, at STAGE_ASKED. NULL if none may start. */
struct rma_slot *window_admit(struct window *window);

/* Removes the slot from its FIFO, or releases its reservation. */
void window_leave(struct window *window, struct rma_slot *slot);
