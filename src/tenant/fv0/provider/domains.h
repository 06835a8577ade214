/*
 * Thread domains and parent domains of a software device. Both exist only in the library: a parent
 * domain has the handle of its PD, so the daemon treats the two as one.
 *
 * A thread domain permits a provider to omit locks, and a parent domain's allocators offer it
 * memory for queues. fv0 uses neither. Its queues must lie in sealed files that the daemon maps.
 *
 * Any thread may call the verbs, which take process_lock().
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct ibv_td *soft_alloc_td(struct ibv_context *verbs, struct ibv_td_init_attr *init);
int soft_dealloc_td(struct ibv_td *verbs);
struct ibv_pd *soft_alloc_parent_domain(struct ibv_context *verbs,
                                        struct ibv_parent_domain_init_attr *init);

/* Hold process_lock() for the remaining functions. */

bool domains_is_parent(const struct ibv_pd *pd);
/* Whether a parent domain extends this PD. */
bool domains_extend(const struct ibv_pd *pd);
/* Returns 0, or -EBUSY while an object that was created with the parent domain exists. */
int domains_free_parent(struct ibv_pd *verbs);
void domains_close_context(const struct ibv_context *verbs);
