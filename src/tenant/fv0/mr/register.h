/*
 * Registering memory on a software device. docs/reference/memory.md describes the three paths by
 * which the engine then reaches the memory: mapped (mr_map.h), kernel copy, and staged (staging.h).
 *
 * Any thread may call the verbs, which take process_lock().
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_mr *soft_reg_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                           unsigned access);
struct ibv_mr *soft_alloc_null_mr(struct ibv_pd *pd);
int soft_rereg_mr(struct ibv_mr *verbs, int flags, struct ibv_pd *pd, void *address, size_t size,
                  int access);
int soft_dereg_mr(struct ibv_mr *verbs);

/*
 * Like soft_reg_mr(), for the bytes from `offset` to the end of a mapping of a dma-buf. On success
 * the region owns the mapping.
 */
struct ibv_mr *mr_register_dmabuf_mapping(struct ibv_pd *pd, uint8_t *mapping, uint64_t offset,
                                          size_t size, uint64_t iova, unsigned access);

/* Frees a struct soft_mr that the daemon no longer knows or maps. */
void mr_free(void *object);
