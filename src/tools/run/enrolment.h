/*
 * Sets the environment variables that put a process under fairverbs, and defines the options that
 * `run` and `env` share.
 */
#pragma once

#include "abi/tenant_spec.h"
#include "abi/terms.h"
#include "base/log.h"

/* The setters of those options. The target must start with a struct tenant_spec. */
int enrolment_set_tenant(void *spec, const char *text, struct reason *reason);
int enrolment_set_account(void *spec, const char *text, struct reason *reason);
int enrolment_set_endpoint(void *spec, const char *text, struct reason *reason);
int enrolment_set_weight(void *spec, const char *text, struct reason *reason);
int enrolment_set_class(void *spec, const char *text, struct reason *reason);
int enrolment_set_max_rate(void *spec, const char *text, struct reason *reason);
int enrolment_set_chunk_size(void *spec, const char *text, struct reason *reason);
int enrolment_set_bytes_per_wait(void *spec, const char *text, struct reason *reason);

// clang-format off
#define ENROLMENT_OPTIONS \
    {"account", "NAME", "for an operator: run in this account (default: your own)", enrolment_set_account}, \
    {"endpoint", "NAME", "be this endpoint of a virtual network (default: the physical one)", enrolment_set_endpoint}, \
    {"weight", "N", "the tenant's weight among yours, from 1 to 1000 (default: 1)", enrolment_set_weight}, \
    {"class", "CLASS", "pin the class: latency, rate or bulk (default: from behaviour)", enrolment_set_class}, \
    {"max-rate", "RATE", "the most that the tenant may use of a port (default: no limit)", enrolment_set_max_rate}, \
    {"chunk-size", "SIZE", "what its large messages are cut to (default: the daemon's)", enrolment_set_chunk_size}, \
    {"bytes-per-wait", "SIZE", "preempt: payload for each WAIT, or none (default: the daemon's)", enrolment_set_bytes_per_wait}
// clang-format on

/* The variables that hold lists, which enrolment extends and does not replace. */
#define ENROLMENT_LISTS "LD_PRELOAD", "LD_LIBRARY_PATH", "ASAN_OPTIONS"
/* ASan refuses to run unless it is loaded first. We do not replace malloc(), so skip that check. */
#define ENROLMENT_ASAN_OPTION "verify_asan_link_order=0"

/*
 * Sets the variables in this process's environment, with those that the terms of `account` ask for.
 * It is idempotent. Returns 0 or a negative errno.
 */
int enrolment_export(const struct tenant_spec *spec, const struct terms *account,
                     struct reason *reason);
