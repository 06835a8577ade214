/* HDR */
#pragma once

#include <infiniband/verbs.h>

struct ibv_cq_ex *soft_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init);

/* What the real-time clock read at one of the device's timestamps. */
uint64_t soft_wallclock_ns(uint64_t timestamp_ns);
