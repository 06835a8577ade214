#include "host/usage/resources.h"

#include "host/nic/wire/wire.h"

/* A session's socket, its PID namespace, and the descriptors in one request or reply. */
#define CONNECTION_DESCRIPTORS 4
/* The thread's stack and guard page, and the shared memory of a gate or a capture. */
#define CONNECTION_MAPPINGS 4
#define CONNECTION_BYTES (256 * KIB)
#define CONTEXT_DESCRIPTORS 3
/* A context's handle tables, key table, shared page and large bounce buffer. */
#define CONTEXT_MAPPINGS 11
#define CONTEXT_BYTES MIB
/* The size of any object but a QP, including its slot in a handle table. */
#define OBJECT_BYTES 512
#define QP_BYTES (sizeof(struct qp) + PACKET_MAX_BYTES + sizeof(struct wire))
#define BYTES_PER_PAGE_TABLE_BYTE 512

struct object_counts {
    uint64_t quotas[QUOTA_COUNT];
    uint64_t srqs, xrcds, channels, segments, shared_bytes;
};

static struct object_counts count_objects(const struct context *context)
{
    return (struct object_counts){
        .quotas = {[QUOTA_CONTEXTS] = 1,
                   [QUOTA_PDS] = context->pds.count + context->xrcds.count,
                   [QUOTA_QPS] = context->qps.count,
                   [QUOTA_CQS] = context->cqs.count,
                   [QUOTA_MRS] = context->mrs.count,
                   [QUOTA_REGISTERED_BYTES] = context->registered_bytes},
        .srqs = context->srqs.count,
        .xrcds = context->xrcds.count,
        .channels = context->channels.count,
        .segments = context->segments.count,
        .shared_bytes = context->shared_bytes,
    };
}

static void add_request(struct object_counts *objects, const struct context *context,
                        const struct request *request)
{
    uint32_t type = request->type;
    const struct mr *old_mr =
        type == REQUEST_REREGISTER_MR ? table_get(&context->mrs, request->handle) : NULL;

    objects->quotas[QUOTA_PDS] += type == REQUEST_ALLOC_PD || type == REQUEST_OPEN_XRCD;
    /* Any holder of an XRC receive QP may be left as the only one, so each pays for a whole QP. */
    objects->quotas[QUOTA_QPS] += type == REQUEST_CREATE_QP ||
                                  type == REQUEST_CREATE_XRC_RECEIVER ||
                                  type == REQUEST_OPEN_XRC_RECEIVER;
    objects->quotas[QUOTA_CQS] += type == REQUEST_CREATE_CQ;
    objects->quotas[QUOTA_MRS] += type == REQUEST_REGISTER_MR || type == REQUEST_ALLOC_MW;
    objects->srqs += type == REQUEST_CREATE_SRQ;
    objects->xrcds += type == REQUEST_OPEN_XRCD;
    objects->channels += type == REQUEST_CREATE_CHANNEL;
    if (type == REQUEST_SHARE) {
        objects->segments++;
        objects->shared_bytes += min_u64(request->share.size, LIMIT_SEGMENT_BYTES);
    }
    if (type == REQUEST_REGISTER_MR || (old_mr && !old_mr->mw_type))
        objects->quotas[QUOTA_REGISTERED_BYTES] +=
            min_u64(region_counted_bytes(request->register_mr.size), LIMIT_REGION_BYTES) -
            (old_mr ? region_counted_bytes(old_mr->size) : 0);
}

struct resources resources_of(const struct nic *nic, const struct context *context,
                              const struct request *request)
{
    struct object_counts objects = context ? count_objects(context) : (struct object_counts){0};
    const uint64_t *counts = objects.quotas;

    if (request && context)
        add_request(&objects, context, request);
    else if (request)
        objects.quotas[QUOTA_CONTEXTS] = request->type == REQUEST_OPEN;

    uint64_t contexts = counts[QUOTA_CONTEXTS];
    uint64_t small_objects = counts[QUOTA_PDS] + counts[QUOTA_CQS] + counts[QUOTA_MRS] +
                             objects.srqs + objects.channels + objects.segments;
    struct resources resources = {
        .shared = {
            [SHARED_THREADS] = 1,
            [SHARED_DESCRIPTORS] = CONNECTION_DESCRIPTORS + contexts * CONTEXT_DESCRIPTORS +
                                   objects.channels + objects.xrcds,
            [SHARED_MAPPINGS] =
                CONNECTION_MAPPINGS + contexts * CONTEXT_MAPPINGS + objects.segments,
            [SHARED_MEMORY_BYTES] =
                CONNECTION_BYTES + nic->port_count * sizeof(struct port_tenant) +
                contexts * CONTEXT_BYTES + small_objects * OBJECT_BYTES +
                counts[QUOTA_QPS] * QP_BYTES + objects.shared_bytes / BYTES_PER_PAGE_TABLE_BYTE,
        }};
    memcpy(resources.quotas, counts, sizeof(resources.quotas));
    return resources;
}
