/*
 * Registers a dma-buf. fv0 has no DMA, so the library maps the buffer into the process, and the
 * staged path reaches it through that mapping. The mapping also keeps the buffer alive after the
 * program has closed its descriptor.
 *
 * Any thread may call the verb, which takes process_lock().
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_mr *soft_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t size, uint64_t iova,
                                  int fd, int access);
