/*
 * ibv_advise_mr(), which prefetches the pages of on-demand regions. Any thread may call the verb,
 * which takes process_lock().
 */
#pragma once

#include <infiniband/verbs.h>

int soft_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                   struct ibv_sge *sges, uint32_t count);
