/*
 * Applies an account's quotas and markings on a real device, whose verbs never reach the daemon. On
 * a software device the daemon applies them itself, and these functions change nothing.
 *
 * Any thread may call them. The usage is kept in the daemon link of the context's first port, under
 * that link's mutex.
 */
#pragma once

#include <infiniband/verbs.h>

#include "abi/terms.h"
#include "tenant/common/errors.h"

/* One object, and for a region its size. */
struct quota_charge {
    struct ibv_context *context;
    enum quota quota;
    uint64_t size_bytes;
};

/* Returns 0, or logs which quota refuses the object and returns -ENOMEM. */
int accounting_charge(const struct quota_charge *charge);
/* Preserves errno. */
void accounting_refund(const struct quota_charge *charge);

/*
 * Only an object that was charged is refunded, and not a parent domain, an imported object or a
 * vendor's. accounting_forget() returns whether the object had been recorded. Both preserve errno.
 */
void accounting_record(const struct quota_charge *charge, const void *object);
bool accounting_forget(const struct quota_charge *charge, const void *object);

/* Charges the quota, then evaluates `make`, which gives an object or NULL. Refunds on failure. */
#define CHARGED(context, quota, size_bytes, make)                                     \
    ({                                                                                \
        struct quota_charge charge = {context, quota, size_bytes};                    \
        int charge_error = accounting_charge(&charge);                                \
        typeof(make) created = charge_error ? null_with_errno(charge_error) : (make); \
        if (created)                                                                  \
            accounting_record(&charge, created);                                      \
        else if (!charge_error)                                                       \
            accounting_refund(&charge);                                               \
        created;                                                                      \
    })

/*
 * Evaluates `destroy`, which gives 0 or an errno, and refunds the quota on success. The object is
 * forgotten first, because another thread's new object may get its address.
 */
#define REFUNDED(object, quota, size_bytes, destroy)                         \
    ({                                                                       \
        struct quota_charge charge = {(object)->context, quota, size_bytes}; \
        const void *destroyed = (object);                                    \
        bool was_charged = accounting_forget(&charge, destroyed);            \
        int failure = (destroy);                                             \
        if (was_charged && failure)                                          \
            accounting_record(&charge, destroyed);                           \
        else if (was_charged)                                                \
            accounting_refund(&charge);                                      \
        failure;                                                             \
    })

/* Applies the account's markings to a path. Returns 0, or logs the reason and returns -EPERM. */
int accounting_mark_path(struct ibv_context *context, struct ibv_ah_attr *path);

/* Each has the signature of its verb, and is for a real device only. */
int accounting_query_device(struct ibv_context *context, struct ibv_device_attr *attributes);
int accounting_query_device_ex(struct ibv_context *context,
                               const struct ibv_query_device_ex_input *input,
                               struct ibv_device_attr_ex *attributes, size_t size);
struct ibv_mr *accounting_alloc_null_mr(struct ibv_pd *pd);
struct ibv_mr *accounting_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
                                    size_t size, unsigned access);
int accounting_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *start, size_t size,
                        int access);
struct ibv_ah *accounting_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path);
struct ibv_ah *accounting_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *completion,
                                            struct ibv_grh *header, uint8_t port);
