/*
 * Extended CQs of a software device. Each step polls one completion in the ordinary way, and the
 * ibv_wc_read_* functions return its fields. Any thread may poll: `poll_lock` is held from
 * ibv_start_poll() to ibv_end_poll().
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_cq_ex *soft_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init);

/* Converts one of the device's timestamps to the real-time clock. */
uint64_t soft_wallclock_ns(uint64_t timestamp_ns);
