/* HDR */
#pragma once

#include <infiniband/verbs.h>

struct ibv_mr *soft_reg_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                           unsigned access);
int soft_rereg_mr(struct ibv_mr *verbs, int flags, struct ibv_pd *pd, void *address, size_t size,
                  int access);
int soft_dereg_mr(struct ibv_mr *verbs);

/* Frees a struct soft_mr that the daemon has forgotten, and that is no longer shared. */
void mr_free(void *object);
