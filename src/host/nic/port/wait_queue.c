#include "host/nic/port/wait_queue.h"

void waiter_init(struct waiter *waiter, struct job *job)
{
    *waiter = (struct waiter){.job = job};
    list_init(&waiter->link);
}

void wait_queue_init(struct wait_queue *wait_queue, struct fair_node *parent)
{
    fair_init(&wait_queue->node, parent, 1);
    list_init(&wait_queue->waiters);
}

void wait_queue_add(struct wait_queue *wait_queue, struct waiter *waiter)
{
    if (list_is_linked(&waiter->link))
        return;
    list_append(&wait_queue->waiters, &waiter->link);
    fair_wake(&wait_queue->node);
}

void wait_queue_remove(struct wait_queue *wait_queue, struct waiter *waiter)
{
    list_remove(&waiter->link);
    if (list_is_empty(&wait_queue->waiters))
        fair_sleep(&wait_queue->node);
}

void wait_queue_charge(struct wait_queue *wait_queue, struct waiter *waiter, uint64_t cost_bytes)
{
    fair_charge(&wait_queue->node, cost_bytes);
    if (waiter && list_is_linked(&waiter->link)) {
        list_remove(&waiter->link);
        list_append(&wait_queue->waiters, &waiter->link);
    }
}

struct waiter *wait_queue_first(struct fair_node *root)
{
    struct fair_node *node = fair_next(root);

    return node ? list_first(&container_of(node, struct wait_queue, node)->waiters, struct waiter,
                             link)
                : NULL;
}
