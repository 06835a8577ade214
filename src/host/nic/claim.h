/* Jobs that wait for something other than the engine, such as a window or a rate, in a fair queue.
 */
#pragma once

#include "base/list.h"
#include "sched/fair.h"

struct job;

/* A job's place in such a queue. */
struct claim {
    struct list link;
    struct job *job;
    uint32_t cost_bytes; /* On the wire: of the packet that it waits to send. */
};

/* A leaf of the queue: one tenant's claims, which are served in turn. */
struct portion {
    struct fair_node node;
    struct list claims;
};

void claim_init(struct claim *claim, struct job *job);
void portion_init(struct portion *portion, struct fair_node *parent);

/* Each is harmless if it has been done. */
void portion_add(struct portion *portion, struct claim *claim);
void portion_remove(struct portion *portion, struct claim *claim);

/* Bills the portion. `claim` is NULL or its own, and if it is queued goes behind the others. */
void portion_pay(struct portion *portion, struct claim *claim, uint64_t cost_bytes);

/* The claim whose turn it is, or NULL. */
struct claim *claim_first(struct fair_node *root);
