/*
 * The solicitation window: room among the device's receives for all the data that has been asked
 * for. A read takes its room at the initiator, and a write at the target.
 */
#pragma once

#include "sched/fair.h"
#include "services/rma/slot.h"

/* Each class has eight times the weight of the one below, so none starves. */
static inline uint32_t class_weight(uint32_t service_class)
{
    return 1 << 3 * service_class;
}

/* What the fair queue is billed for an operation: about a nanosecond for each byte. */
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

/* The next operation that may start, now charged and at STAGE_ASKED; or NULL. */
struct rma_slot *window_admit(struct window *window);

/* Takes it out of its FIFO, or takes back its charge. */
void window_leave(struct window *window, struct rma_slot *slot);
