#include "services/rma/window.h"

void window_init(struct window *window, uint32_t packets)
{
    window->free_packets = packets;
    fair_init(&window->root, NULL, 1);
    for (uint32_t i = 0; i < FV_RMA_CLASSES; i++) {
        fair_init(&window->fifos[i].node, &window->root, class_weight(i));
        list_init(&window->fifos[i].slots);
    }
}

void window_enqueue(struct window *window, struct rma_slot *slot)
{
    struct fifo *fifo = &window->fifos[slot->request.service_class];

    slot->stage = STAGE_QUEUED;
    list_append(&fifo->slots, &slot->link);
    fair_wake(&fifo->node);
}

static void dequeue(struct window *window, struct rma_slot *slot)
{
    struct fifo *fifo = &window->fifos[slot->request.service_class];

    list_remove(&slot->link);
    if (list_is_empty(&fifo->slots))
        fair_sleep(&fifo->node);
}

struct rma_slot *window_admit(struct window *window)
{
    if (!fair_has_work(&window->root))
        return NULL;

    struct fifo *fifo = container_of(fair_next(&window->root), struct fifo, node);
    struct rma_slot *slot = list_first(&fifo->slots, struct rma_slot, link);

    if (slot->is_incoming || slot->request.operation == FV_RMA_READ) {
        /* Require room for the largest command, or small commands could starve large commands. */
        if (window->free_packets <
            count_packets(FV_RMA_MAX_COMMAND_SIZE, slot->request.packet_bytes))
            return NULL;
        slot->charge = slot_count_packets(slot);
        slot->missing = (UINT32_C(1) << slot->charge) - 1;
        window->free_packets -= slot->charge;
    }
    fair_charge(&fifo->node, class_cost_ns(slot->request.size));
    dequeue(window, slot);
    slot->stage = STAGE_ASKED;
    return slot;
}

void window_leave(struct window *window, struct rma_slot *slot)
{
    if (slot->stage == STAGE_QUEUED)
        dequeue(window, slot);
    window->free_packets += slot->charge;
    slot->charge = slot->missing = 0;
}
