/* HDR */
#pragma once

#include <infiniband/verbs.h>

int soft_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context);
int soft_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event);
