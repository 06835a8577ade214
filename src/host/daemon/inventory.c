#include "host/daemon/inventory.h"

#include <errno.h>
#include <sys/socket.h>

#include "host/policy/caller.h"

/* A table may have long runs of free handles, so a reply also examines only this many. */
#define MAX_HANDLES_EXAMINED 65536

/* The engine, or another session's thread, may change the member meanwhile. */
#define SAMPLE(member) __atomic_load_n(&(member), __ATOMIC_RELAXED)

struct listing {
    const struct caller *caller;
    uint32_t port;
    enum inventory_kind kind;
    struct inventory_reply *reply;
    struct inventory_row *rows;
    uint32_t row_count, handles_examined;
};

/* Whether the listing may examine one more handle. If not, the cursor stays at that handle. */
static bool may_continue(struct listing *listing)
{
    listing->reply->has_more = listing->row_count == INVENTORY_MAX_ROWS ||
                               listing->handles_examined++ == MAX_HANDLES_EXAMINED;
    return !listing->reply->has_more;
}

/* A QP's number and PSN let a user break the QP, so no user sees a tenant that others share. */
static bool is_visible(const struct caller *caller, const struct tenant *tenant)
{
    return caller_sees(caller, tenant->owner, tenant->account->name) &&
           (caller->is_operator || !tenant->has_other_users);
}

/* A caller in a container knows no process outside it. translate_pids() does the rest. */
static pid_t pid_for(const struct caller *caller, struct owner owner, pid_t pid)
{
    return !caller->owner.container || caller->owner.container == owner.container ? pid : 0;
}

static void translate_pids(struct inventory_row *rows, uint32_t count)
{
    uint32_t outer = 0, inner = 0;

    for (struct inventory_row *row = rows; row < rows + count; row++) {
        if (row->pid != outer)
            inner = container_inner_pid((pid_t)row->pid);
        outer = row->pid;
        row->pid = inner;
    }
}

static void describe_qp(struct qp *qp, struct inventory_row *row)
{
    row->number = qp->number;
    row->pd = qp->pd->number;
    row->type = qp->type;
    row->state = SAMPLE(qp->state);
    if (row->state == IBV_QPS_RTS && SAMPLE(qp->drain) != DRAIN_NONE)
        row->state = IBV_QPS_SQD;
    row->port = SAMPLE(qp->attributes.port_num);
    row->qp.remote_number = SAMPLE(qp->attributes.dest_qp_num);
    row->qp.receive_psn = SAMPLE(qp->responder.expected_psn);
    row->qp.send_psn = SAMPLE(qp->requester.message.psn);
}

static void describe_mr(const struct mr *mr, bool shows_key, struct inventory_row *row)
{
    row->pd = mr->pd->number;
    row->mr.iova = mr->iova;
    row->mr.size = mr->size;
    row->mr.key = shows_key ? mr->key : 0;
}

/*
 * Returns false for a memory window, which the kernel does not list either. An XRC receive QP may
 * be open in several contexts, and is listed only in the context that runs it.
 */
static bool describe_object(const struct listing *listing, const struct context *context,
                            void *object, struct inventory_row *row)
{
    struct qp *qp = object;
    struct pd *pd = object;
    struct cq *cq = object;
    const struct srq *srq = object;
    const struct mr *mr = object;

    switch (listing->kind) {
    case INVENTORY_PD:
        row->number = pd->number;
        row->users = SAMPLE(pd->users);
        return true;
    case INVENTORY_CQ:
        row->users = SAMPLE(cq->users);
        row->cq_depth = SAMPLE(cq->memory.ring.mask) + 1;
        return true;
    case INVENTORY_QP:
        if (SAMPLE(qp->context) != context || SAMPLE(qp->handle) != row->number)
            return false;
        describe_qp(qp, row);
        return true;
    case INVENTORY_SRQ:
        row->pd = srq->pd->number;
        row->type = srq->xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC;
        row->number = srq->xrcd ? srq->number : row->number;
        return true;
    case INVENTORY_MR:
        if (!mr->mw_type)
            describe_mr(mr, listing->caller->is_operator, row);
        return !mr->mw_type;
    default:
        row->number = row->context;
        return true;
    }
}

/* NULL for the kinds that a context has no table of. */
static struct table *table_of(struct context *context, enum inventory_kind kind)
{
    struct table *const tables[INVENTORY_KIND_COUNT] = {
        [INVENTORY_PD] = &context->pds, [INVENTORY_CQ] = &context->cqs,
        [INVENTORY_QP] = &context->qps, [INVENTORY_SRQ] = &context->srqs,
        [INVENTORY_MR] = &context->mrs,
    };

    return tables[kind];
}

/* A context lists itself as its only handle. */
static void list_context(struct listing *listing, struct context *context, pid_t pid)
{
    struct inventory_cursor *cursor = &listing->reply->cursor;
    const struct table *table = table_of(context, listing->kind);

    if (context->number != cursor->context)
        *cursor = (struct inventory_cursor){.tenant = cursor->tenant, .context = context->number};
    for (; cursor->handle < (table ? table->limit : 1) && may_continue(listing); cursor->handle++) {
        void *object = table ? table_get(table, cursor->handle) : context;
        struct inventory_row *row = &listing->rows[listing->row_count];

        if (!object)
            continue;
        row->number = cursor->handle;
        row->context = context->number;
        row->pid = pid;
        listing->row_count += describe_object(listing, context, object, row);
    }
}

static void count_context(struct listing *listing, struct context *context)
{
    uint64_t *counts = listing->reply->counts;

    counts[INVENTORY_CONTEXT]++;
    counts[INVENTORY_PD] += SAMPLE(context->pds.count);
    counts[INVENTORY_CQ] += SAMPLE(context->cqs.count);
    counts[INVENTORY_QP] += SAMPLE(context->qps.count);
    counts[INVENTORY_SRQ] += SAMPLE(context->srqs.count);
}

/* Tenants and contexts are both listed in the order of their numbers, as the cursor needs. */
static void list_tenant(struct listing *listing, struct tenant *tenant)
{
    struct port_tenant *on_port = &tenant->ports[listing->port];
    struct inventory_reply *reply = listing->reply;

    if (tenant->id != reply->cursor.tenant)
        reply->cursor = (struct inventory_cursor){.tenant = tenant->id};
    pthread_mutex_lock(&on_port->contexts_lock);
    list_for_each (context, &on_port->contexts, struct context, tenant_link) {
        if (listing->kind == INVENTORY_SUMMARY) {
            count_context(listing, context);
        } else if (!reply->has_more && context->number >= reply->cursor.context) {
            pthread_mutex_lock(&context->destroy_lock);
            if (!context->is_closing)
                list_context(listing, context,
                             pid_for(listing->caller, tenant->owner, context->peer.pid));
            pthread_mutex_unlock(&context->destroy_lock);
        }
    }
    pthread_mutex_unlock(&on_port->contexts_lock);
    if (listing->kind == INVENTORY_SUMMARY)
        reply->counts[INVENTORY_MR] += on_port->objects.mrs;
}

static void list_tenants(struct listing *listing, struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        if (!listing->reply->has_more && tenant->id >= listing->reply->cursor.tenant &&
            is_visible(listing->caller, tenant))
            list_tenant(listing, tenant);
    }
    pthread_mutex_unlock(&registry->lock);
}

static enum inventory_cm_state state_of(const struct cm_id *id)
{
    if (id->stage == CM_STAGE_BOUND)
        return INVENTORY_CM_ADDR_BOUND;
    if (id->stage == CM_STAGE_LISTENING)
        return INVENTORY_CM_LISTEN;
    if (id->stage == CM_STAGE_ADDRESS_RESOLVED)
        return INVENTORY_CM_ADDR_RESOLVED;
    if (id->end.state == CM_IDLE)
        return INVENTORY_CM_ROUTE_RESOLVED;
    return id->end.state <= CM_ESTABLISHED ? INVENTORY_CM_CONNECT : INVENTORY_CM_DISCONNECT;
}

/*
 * As in the kernel, an id with a wildcard address is on every device while the id listens, and
 * otherwise on no device.
 */
static bool is_on_device(const struct cm_id *id, const struct device_description *device)
{
    if (id->stage == CM_STAGE_NEW)
        return false;
    return cm_addr_is_any(&id->source) ? id->stage == CM_STAGE_LISTENING : id->device == device;
}

/* A channel knows its account only by the account's count of objects. */
static bool sees_channel(const struct caller *caller, const struct cm_channel *channel)
{
    return caller->is_operator ||
           (owner_covers(caller->owner, channel->owner) &&
            (!caller->is_confined || channel->objects == &caller->account->cm_objects));
}

static void describe_cm_id(const struct caller *caller, const struct cm_id *id,
                           struct inventory_row *row)
{
    struct ucred peer = {0};

    getsockopt(id->channel->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    row->number = id->handle;
    row->pid = pid_for(caller, id->channel->owner, peer.pid);
    row->type = id->qp_type;
    row->state = state_of(id);
    row->port = 1;
    row->cm_id.qp_number = id->end.local.qpn;
    row->cm_id.port_space = id->port_space;
    cm_addr_write(&id->source, &row->cm_id.source);
    cm_addr_write(&id->destination, &row->cm_id.destination);
}

static void list_cm_ids(struct listing *listing, struct cm_manager *manager)
{
    const struct device_description *device = &manager->nic->ports[listing->port].description;
    bool only_counts = listing->kind == INVENTORY_SUMMARY;
    uint32_t *handle = &listing->reply->cursor.handle;

    pthread_mutex_lock(&manager->lock);
    for (; *handle < manager->ids.limit && (only_counts || may_continue(listing)); ++*handle) {
        const struct cm_id *id = table_get(&manager->ids, *handle);

        if (!id || id->channel == &manager->lingering ||
            !sees_channel(listing->caller, id->channel) || !is_on_device(id, device))
            continue;
        if (only_counts)
            listing->reply->counts[INVENTORY_CM_ID]++;
        else
            describe_cm_id(listing->caller, id, &listing->rows[listing->row_count++]);
    }
    pthread_mutex_unlock(&manager->lock);
}

int inventory_list(struct daemon *daemon, const struct caller *caller,
                   const struct request *request, struct reply *reply,
                   struct inventory_row rows[INVENTORY_MAX_ROWS])
{
    struct listing listing = {.caller = caller,
                              .port = request->handle,
                              .kind = request->inventory.kind,
                              .reply = &reply->inventory,
                              .rows = rows};

    if (request->handle >= daemon->nic->port_count)
        return -ENODEV;
    if (request->inventory.kind > INVENTORY_SUMMARY)
        return -EINVAL;
    reply->inventory.cursor = request->inventory.cursor;
    if (listing.kind != INVENTORY_CM_ID)
        list_tenants(&listing, &daemon->registry);
    if (listing.kind == INVENTORY_CM_ID || listing.kind == INVENTORY_SUMMARY)
        list_cm_ids(&listing, &daemon->cm);
    if (caller->owner.container)
        translate_pids(rows, listing.row_count);
    reply->number = listing.row_count;
    return 0;
}
