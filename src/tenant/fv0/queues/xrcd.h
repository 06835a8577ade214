/*
 * Handles of XRC domains. The daemon owns a domain, because processes share it. Any thread may call
 * the verbs, which take process_lock().
 */
#pragma once

#include <infiniband/verbs.h>

#include "base/util.h"

struct soft_xrcd {
    struct ibv_xrcd verbs;
    uint32_t handle;
};

static inline struct soft_xrcd *soft_xrcd_of(struct ibv_xrcd *verbs)
{
    return container_of(verbs, struct soft_xrcd, verbs);
}

struct ibv_xrcd *soft_open_xrcd(struct ibv_context *verbs, struct ibv_xrcd_init_attr *init);
int soft_close_xrcd(struct ibv_xrcd *verbs);
