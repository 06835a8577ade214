/*
 * Protection domains and memory windows of a software device. Any thread may call these verbs,
 * which take process_lock().
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_pd *soft_alloc_pd(struct ibv_context *verbs);
int soft_dealloc_pd(struct ibv_pd *pd);
struct ibv_mw *soft_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int soft_dealloc_mw(struct ibv_mw *mw);
