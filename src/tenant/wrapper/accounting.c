#include "tenant/wrapper/accounting.h"

#include "base/log.h"
#include "params/marking.h"
#include "tenant/wrapper/thread_gate.h"

static struct gated_context *real_context_of(const struct ibv_context *verbs)
{
    struct gated_context *context = gated_context_of(verbs);

    return context && !context->provider.traits.is_run_by_daemon && context->port_count ? context
                                                                                        : NULL;
}

static int change_usage(const struct quota_charge *charge, int64_t count, int64_t size_bytes)
{
    struct gated_context *context = real_context_of(charge->context);
    int64_t changes[QUOTA_COUNT] = {[QUOTA_REGISTERED_BYTES] = size_bytes};

    changes[charge->quota] += count;
    return context ? daemon_link_charge(&context->gates[0]->ports[0], changes) : 0;
}

/* An implicit on-demand region has the size of the address space, and pins nothing. */
static int64_t counted_size(uint64_t size_bytes)
{
    return size_bytes > LIMIT_REGION_BYTES ? 0 : (int64_t)size_bytes;
}

int accounting_charge(const struct quota_charge *charge)
{
    return change_usage(charge, 1, counted_size(charge->size_bytes));
}

void accounting_refund(const struct quota_charge *charge)
{
    int cause = errno;

    change_usage(charge, -1, -counted_size(charge->size_bytes));
    errno = cause;
}

void accounting_record(const struct quota_charge *charge, const void *object)
{
    struct gated_context *context = real_context_of(charge->context);

    if (context)
        object_set_add(&context->charged_objects, object);
}

bool accounting_forget(const struct quota_charge *charge, const void *object)
{
    struct gated_context *context = real_context_of(charge->context);

    return context && object_set_remove(&context->charged_objects, object);
}

static bool is_charged(const struct ibv_mr *mr)
{
    struct gated_context *context = real_context_of(mr->context);

    return context && object_set_has(&context->charged_objects, mr);
}

struct ibv_mr *accounting_alloc_null_mr(struct ibv_pd *pd)
{
    return CHARGED(pd->context, QUOTA_MRS, 0,
                   gated_context_of(pd->context)->provider.alloc_null_mr(pd));
}

struct ibv_mr *accounting_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
                                    size_t size, unsigned access)
{
    return CHARGED(pd->context, QUOTA_MRS, size,
                   gated_context_of(pd->context)->provider.reg_dm_mr(pd, dm, offset, size, access));
}

int accounting_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *start, size_t size,
                        int access)
{
    struct quota_charge charge = {.context = mr->context, .quota = QUOTA_MRS};
    int64_t growth = flags & IBV_REREG_MR_CHANGE_TRANSLATION && is_charged(mr)
                         ? counted_size(size) - counted_size(mr->length)
                         : 0;

    if (growth > 0 && change_usage(&charge, 0, growth)) {
        errno = ENOMEM;
        return IBV_REREG_MR_ERR_INPUT;
    }

    int failure = SYSTEM_OF(mr->context->device, ibv_rereg_mr)(mr, flags, pd, start, size, access);
    int cause = errno;
    if (failure ? growth > 0 : growth < 0)
        change_usage(&charge, 0, failure ? -growth : growth);
    errno = cause;
    return failure;
}

static struct terms terms_of(const struct ibv_context *verbs)
{
    struct gated_context *context = real_context_of(verbs);

    return context ? daemon_link_read_terms(&context->gates[0]->ports[0]) : (struct terms){0};
}

static void lower_limits(const struct ibv_context *context, struct ibv_device_attr *device)
{
    struct terms terms = terms_of(context);

    device->max_pd = (int)stricter(device->max_pd, terms.values[TERM_MAX_PD]);
    device->max_qp = (int)stricter(device->max_qp, terms.values[TERM_MAX_QP]);
    device->max_cq = (int)stricter(device->max_cq, terms.values[TERM_MAX_CQ]);
    device->max_mr = (int)stricter(device->max_mr, terms.values[TERM_MAX_MR]);
    device->max_mr_size = stricter(device->max_mr_size, terms.values[TERM_MAX_REGISTERED]);
}

int accounting_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    int failure = SYSTEM_OF(context->device, ibv_query_device)(context, attributes);

    if (!failure)
        lower_limits(context, attributes);
    return failure;
}

int accounting_query_device_ex(struct ibv_context *context,
                               const struct ibv_query_device_ex_input *input,
                               struct ibv_device_attr_ex *attributes, size_t size)
{
    int failure =
        gated_context_of(context)->provider.query_device_ex(context, input, attributes, size);

    if (!failure)
        lower_limits(context, &attributes->orig_attr);
    return failure;
}

int accounting_mark_path(struct ibv_context *context, struct ibv_ah_attr *path)
{
    struct terms terms = terms_of(context);
    struct reason reason;
    int error = marking_apply(&terms, path, &reason);

    if (error)
        log_line("%s", reason.text);
    return error;
}

struct ibv_ah *accounting_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
    struct ibv_ah_attr marked = *path;
    int error = accounting_mark_path(pd->context, &marked);

    return error ? null_with_errno(error)
                 : SYSTEM_OF(pd->context->device, ibv_create_ah)(pd, &marked);
}

struct ibv_ah *accounting_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *completion,
                                            struct ibv_grh *header, uint8_t port)
{
    struct ibv_ah_attr path;

    if (SYSTEM_OF(pd->context->device, ibv_init_ah_from_wc)(pd->context, port, completion, header,
                                                            &path))
        return NULL;
    return accounting_create_ah(pd, &path);
}
