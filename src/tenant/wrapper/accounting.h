/*
 * An account's quotas and markings on a real device, whose verbs never reach the daemon. On a
 * software device the daemon applies them itself, and all here does nothing more than the verb.
 */
#pragma once

#include <infiniband/verbs.h>

#include "abi/terms.h"

/* One object, and for a region its size. */
struct charge {
    struct ibv_context *context;
    enum quota quota;
    uint64_t size_bytes;
};

/* Returns 0, or -ENOMEM having said which quota refuses it. */
int charge_take(const struct charge *charge);
/* Keeps errno. */
void charge_refund(const struct charge *charge);

/* Evaluates `make`, which gives an object or NULL, unless a quota refuses. */
#define CHARGED(context, quota, size_bytes, make)                        \
    ({                                                                   \
        struct charge charge = {context, quota, size_bytes};             \
        int refusal = charge_take(&charge);                              \
        typeof(make) made = refusal ? null_with_errno(refusal) : (make); \
        if (!refusal && !made)                                           \
            charge_refund(&charge);                                      \
        made;                                                            \
    })

/* Evaluates `destroy`, which gives 0 or an errno. */
#define REFUNDED(context, quota, size_bytes, destroy)        \
    ({                                                       \
        struct charge charge = {context, quota, size_bytes}; \
        int failure = (destroy);                             \
        if (!failure)                                        \
            charge_refund(&charge);                          \
        failure;                                             \
    })

/* Returns 0, or -EPERM having said why. */
int accounted_mark(struct ibv_context *context, struct ibv_ah_attr *path);

/* Each has the signature of its verb, and is for a real device only. */
int accounted_query_device(struct ibv_context *context, struct ibv_device_attr *attributes);
int accounted_query_device_ex(struct ibv_context *context,
                              const struct ibv_query_device_ex_input *input,
                              struct ibv_device_attr_ex *attributes, size_t size);
int accounted_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *start, size_t size,
                       int access);
struct ibv_ah *accounted_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path);
struct ibv_ah *accounted_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *completion,
                                           struct ibv_grh *header, uint8_t port);
