/*
 * ibv_alloc_buf() on a software device: ordinary memory with a handle. Any thread may call these
 * functions, without process_lock().
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct ibv_buf;

void *soft_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf);
void soft_free_buf(struct ibv_buf *buf);

/* Whether the handle came from soft_alloc_buf(). It does not read the handle. */
bool soft_owns_buf(const struct ibv_buf *buf);

/* Whether the handle is a buffer of that PD, and the range lies within the buffer. */
bool soft_buf_holds(const struct ibv_buf *buf, const struct ibv_pd *pd, const void *start,
                    size_t size);
