#include "tenant/wrapper/provider.h"

#include "tenant/fv0/queues/poll_ex.h"

#define VENDOR_MELLANOX 0x02c9
#define VENDOR_SOFT_ROCE 0xffffff

static const struct provider_traits soft_traits = {
    .is_run_by_daemon = true,
    .reports_overruns = true,
    .can_preempt = true,
    .times_completions = true,
    .flush_raises_event = true,
};

/* The tests run on the providers mlx5 and rxe. */
static const struct provider_traits tested_traits = {
    .pins_queues = true,
    .needs_rts_to_flush = true,
    .flush_raises_event = true,
    .reinstalls_wr_ops = true,
};

/* These traits are safe for any provider. */
static const struct provider_traits other_traits = {
    .pins_queues = true,
    .reads_send_cq = true,
    .reinstalls_wr_ops = true,
};

static _Thread_local bool is_creating_qp;

struct ibv_context *provider_open_device(struct ibv_device *device)
{
    return (soft_owns(device) ? soft_open_device : SYSTEM_OF(device, ibv_open_device))(device);
}

bool provider_needs_gate(struct ibv_context *verbs)
{
    return !soft_owns(verbs->device) || soft_needs_gate(verbs);
}

static int query_limits(struct provider *provider)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    int error = PROVIDER(provider->verbs, query_device)(provider->verbs, &device);

    if (error || (error = ibv_query_port(provider->verbs, 1, &port)))
        return -error;
    provider->traits = provider->is_soft ? soft_traits
                       : device.vendor_id == VENDOR_MELLANOX || device.vendor_id == VENDOR_SOFT_ROCE
                           ? tested_traits
                           : other_traits;
    provider->port_count = device.phys_port_cnt;
    provider->max_qp_wr = device.max_qp_wr;
    provider->max_cqe = device.max_cqe;
    provider->max_message_bytes = min_u64(port.max_msg_sz, 2 * GIB);
    provider->arming_fires_if_not_empty = device.vendor_id == VENDOR_MELLANOX;
    return 0;
}

int provider_init(struct provider *provider, struct ibv_context *verbs)
{
    const struct verbs_context *extended = verbs_get_ctx(verbs);

    *provider = (struct provider){
        .verbs = verbs,
        .is_soft = soft_owns(verbs->device),
        .ops = verbs->ops,
    };
    if (extended) {
        provider->create_qp_ex = extended->create_qp_ex;
        provider->create_cq_ex = extended->create_cq_ex;
        provider->query_device_ex = extended->query_device_ex;
        provider->alloc_null_mr = extended->alloc_null_mr;
        provider->reg_dm_mr = extended->reg_dm_mr;
    }
    return query_limits(provider);
}

struct ibv_qp *provider_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
    is_creating_qp = true;

    struct ibv_qp *qp = PROVIDER(pd->context, create_qp)(pd, init);
    is_creating_qp = false;
    return qp;
}

bool provider_is_creating_qp(void)
{
    return is_creating_qp;
}

/* On iWARP the kernel connects a QP by itself, and some drivers then report no state. */
bool provider_qp_may_send(struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attributes;

    if (soft_owns(qp->context->device))
        return false;
    return qp->context->device->transport_type == IBV_TRANSPORT_IWARP ||
           (PROVIDER(qp->context, query_qp)(qp, &attributes, IBV_QP_STATE, &init) == 0 &&
            attributes.qp_state == IBV_QPS_RTS);
}

void provider_link_hidden_cq(const struct provider *provider, struct ibv_cq *hidden,
                             const struct ibv_cq *visible)
{
    if (provider->is_soft)
        soft_cq_inherit_waiting(hidden, visible);
}

uint32_t provider_pending_completions(const struct provider *provider, struct ibv_cq *cq)
{
    return provider->is_soft ? soft_cq_pending_count(cq) : 0;
}

int provider_get_hidden_event(struct ibv_comp_channel *channel, struct ibv_cq **cq)
{
    struct ibv_device *device = channel->context->device;
    void *unused;

    return soft_owns(device) ? soft_get_engine_cq_event(channel, cq, &unused)
                             : SYSTEM_OF(device, ibv_get_cq_event)(channel, cq, &unused);
}

void provider_overrun_cq(struct ibv_qp *qp, struct ibv_cq *cq)
{
    soft_overrun_cq(qp, cq);
}

bool provider_poller_is_waiting(const struct provider *provider)
{
    return provider->is_soft && soft_context_of(provider->verbs)->poller_is_waiting;
}

uint64_t provider_wallclock_ns(uint64_t time_ns)
{
    return soft_wallclock_ns(time_ns);
}
