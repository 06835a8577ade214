#include "bench/load/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/load/oob.h"

#define HOP_LIMIT 64

static const enum ibv_qp_type qp_types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};

/* The attribute masks of the transitions to INIT, RTR and RTS, by transport. */
#define CONNECTED_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define CONNECTED_RTR (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
static const int masks[][IBV_QPS_RTS + 1] = {
    [TRANSPORT_RC] = {0, CONNECTED_INIT,
                      CONNECTED_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                      IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC},
    [TRANSPORT_UC] = {0, CONNECTED_INIT, CONNECTED_RTR, IBV_QP_SQ_PSN},
    [TRANSPORT_UD] = {0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
};

/* The first message between two workers. Their MRs and their QP numbers follow. */
struct load_address {
    union ibv_gid gid;
    uint16_t lid;
    uint8_t mtu, reads; /* An enum ibv_mtu, and the most outstanding READs and atomics. */
};

void *load_endpoint_allocate(const struct plan *plan, uint64_t size, struct reason *reason)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       (plan->shares_memory ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);

    if (bytes != MAP_FAILED)
        return bytes;
    adapter_error("mmap", reason);
    return NULL;
}

static unsigned remote_access(const struct load_endpoint *endpoint)
{
    bool has_atomics = endpoint->adapter.limits.atomic_cap != IBV_ATOMIC_NONE;

    return IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
           (has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static int register_memory(struct load_endpoint *endpoint, struct reason *reason)
{
    uint64_t mrs = endpoint->plan->mrs,
             stride = align_up(endpoint->geometry.mr_bytes, getpagesize());
    unsigned access = IBV_ACCESS_LOCAL_WRITE | remote_access(endpoint);
    uint8_t *bytes = load_endpoint_allocate(endpoint->plan, mrs * stride, reason);

    /*
     * One MR over the whole buffer lets fv0 move its pages in one step, and not once for each MR.
     */
    if (!bytes || (mrs > 1 && !ibv_reg_mr(endpoint->pd, bytes, mrs * stride, access)))
        return bytes ? adapter_error("ibv_reg_mr", reason) : -ENOMEM;
    for (uint64_t i = 0; i < mrs; i++) {
        struct ibv_mr *mr = ibv_reg_mr(endpoint->pd, bytes + i * stride, stride, access);

        if (!mr)
            return adapter_error("ibv_reg_mr", reason);
        endpoint->regions[i] = (struct load_region){(uintptr_t)mr->addr, mr->lkey, mr->rkey};
    }
    return 0;
}

static struct ibv_qp_cap capacity_of(const struct load_endpoint *endpoint)
{
    const struct plan *plan = endpoint->plan;
    struct ibv_qp_cap capacity = {1, 1, 1, 1, 0};

    if (endpoint->role == ROLE_REQUESTER) {
        capacity.max_send_wr = plan->depth * (plan->verifies ? 2 : 1);
        capacity.max_send_sge = endpoint->geometry.max_sges;
        capacity.max_inline_data = plan->is_inline ? endpoint->geometry.largest_bytes : 0;
    } else if (endpoint->geometry.has_receives) {
        capacity.max_recv_wr = plan->receive_depth;
        capacity.max_recv_sge = plan->receive_sges;
    }
    return capacity;
}

static int create_thread_cq(struct load_endpoint *endpoint, struct thread_cq *queue,
                            struct reason *reason)
{
    const struct plan *plan = endpoint->plan;
    struct ibv_context *context = endpoint->adapter.context;
    struct ibv_qp_cap capacity = capacity_of(endpoint);
    uint64_t depth = (plan->qps + plan->threads - 1) / plan->threads *
                     max_u64(capacity.max_send_wr, capacity.max_recv_wr);

    if (depth > (uint64_t)endpoint->adapter.limits.max_cqe)
        return reason_set(reason, -EINVAL,
                          "a thread's QPs need %lu completions, and a CQ holds %d; add threads",
                          depth, endpoint->adapter.limits.max_cqe);
    if (plan->uses_events && !(queue->channel = ibv_create_comp_channel(context)))
        return adapter_error("ibv_create_comp_channel", reason);
    queue->cq = ibv_create_cq(context, (int)depth, NULL, queue->channel, 0);
    return queue->cq ? 0 : adapter_error("ibv_create_cq", reason);
}

static int create_qps(struct load_endpoint *endpoint, struct reason *reason)
{
    const struct plan *plan = endpoint->plan;

    for (uint64_t i = 0; i < plan->qps + plan->idle_qps; i++) {
        struct ibv_cq *cq = endpoint->thread_cqs[i % plan->threads].cq;
        struct ibv_qp_init_attr init = {
            .qp_context = &endpoint->connections[i],
            .send_cq = cq,
            .recv_cq = cq,
            .cap = i < plan->qps ? capacity_of(endpoint) : (struct ibv_qp_cap){1, 1, 1, 1, 0},
            .qp_type = qp_types[plan->transport],
        };

        if (!(endpoint->connections[i].qp = ibv_create_qp(endpoint->pd, &init)))
            return adapter_error(errno == EINVAL
                                     ? "ibv_create_qp, with this depth, entries and inline size,"
                                     : "ibv_create_qp",
                                 reason);
    }
    return 0;
}

int load_endpoint_open(struct load_endpoint *endpoint, const struct plan *plan,
                       const struct adapter_spec *site, enum load_role role, struct reason *reason)
{
    *endpoint = (struct load_endpoint){
        .plan = plan,
        .geometry = plan_geometry(plan),
        .role = role,
        .regions = calloc(plan->mrs, sizeof(struct load_region)),
        .peer_regions = calloc(plan->mrs, sizeof(struct load_region)),
        .thread_cqs = calloc(plan->threads, sizeof(struct thread_cq)),
        .connections = calloc(plan->qps + plan->idle_qps, sizeof(struct load_connection)),
    };
    if (!endpoint->regions || !endpoint->peer_regions || !endpoint->thread_cqs ||
        !endpoint->connections)
        return reason_set(reason, -ENOMEM, "out of memory");

    int error = adapter_open(&endpoint->adapter, site, reason);
    if (error)
        return error;
    endpoint->pd = ibv_alloc_pd(endpoint->adapter.context);
    error =
        endpoint->pd ? register_memory(endpoint, reason) : adapter_error("ibv_alloc_pd", reason);
    for (uint64_t i = 0; !error && i < plan->threads; i++)
        error = create_thread_cq(endpoint, &endpoint->thread_cqs[i], reason);
    return error ? error : create_qps(endpoint, reason);
}

/* The requester sends first. If both ends sent at once, full socket buffers could block both. */
static bool exchange(const struct load_endpoint *endpoint, int socket, const void *own, void *peers,
                     size_t size)
{
    if (endpoint->role == ROLE_REQUESTER)
        return oob_send(socket, own, size) && oob_receive(socket, peers, size);
    return oob_receive(socket, peers, size) && oob_send(socket, own, size);
}

static bool exchange_qp_numbers(struct load_endpoint *endpoint, int socket)
{
    uint64_t count = endpoint->plan->qps + endpoint->plan->idle_qps;
    uint32_t *numbers = calloc(2 * count, sizeof(*numbers));

    for (uint64_t i = 0; numbers && i < count; i++)
        numbers[i] = endpoint->connections[i].qp->qp_num;

    bool is_done =
        numbers && exchange(endpoint, socket, numbers, numbers + count, count * sizeof(*numbers));
    for (uint64_t i = 0; is_done && i < count; i++)
        endpoint->connections[i].remote_qpn = numbers[count + i];
    free(numbers);
    return is_done;
}

static int choose_path(struct load_endpoint *endpoint, const struct load_address *own,
                       const struct load_address *peer, struct reason *reason)
{
    const struct plan *plan = endpoint->plan;
    const struct adapter *adapter = &endpoint->adapter;
    uint64_t mtu_bytes = UINT64_C(128) << clamp_u64(peer->mtu, IBV_MTU_256, own->mtu);

    if (plan->mtu_bytes > mtu_bytes ||
        (plan->transport == TRANSPORT_UD && endpoint->geometry.largest_bytes > mtu_bytes))
        return reason_set(reason, -EMSGSIZE, "the ports' MTU is only %lu", mtu_bytes);
    endpoint->path = (struct ibv_qp_attr){
        .path_mtu = __builtin_ctzll(stricter(mtu_bytes, plan->mtu_bytes) / 128),
        .qkey = LOAD_QKEY,
        .qp_access_flags =
            plan->transport == TRANSPORT_RC ? remote_access(endpoint) : IBV_ACCESS_REMOTE_WRITE,
        .ah_attr = {.grh = {.dgid = peer->gid,
                            .sgid_index = adapter->gid_index,
                            .hop_limit = HOP_LIMIT,
                            .traffic_class = plan->tos},
                    .dlid = peer->lid,
                    .sl = plan->sl,
                    .is_global = adapter->port.link_layer == IBV_LINK_LAYER_ETHERNET,
                    .port_num = adapter->port_number},
        .max_rd_atomic = min_u64(own->reads, peer->reads),
        .max_dest_rd_atomic = min_u64(own->reads, peer->reads),
        .min_rnr_timer = plan->rnr_timer,
        .port_num = adapter->port_number,
        .timeout = plan->timeout,
        .retry_cnt = plan->retry,
        .rnr_retry = plan->rnr_retry,
    };
    if (plan->transport == TRANSPORT_UD &&
        !(endpoint->ah = ibv_create_ah(endpoint->pd, &endpoint->path.ah_attr)))
        return adapter_error("ibv_create_ah", reason);
    return 0;
}

static int modify_to_rts(const struct load_endpoint *endpoint,
                         const struct load_connection *connection, enum ibv_qp_state first,
                         struct reason *reason)
{
    struct ibv_qp_attr attributes = endpoint->path;

    attributes.dest_qp_num = connection->remote_qpn;
    for (attributes.qp_state = first; attributes.qp_state <= IBV_QPS_RTS; attributes.qp_state++) {
        if ((errno = ibv_modify_qp(connection->qp, &attributes,
                                   IBV_QP_STATE |
                                       masks[endpoint->plan->transport][attributes.qp_state])))
            return adapter_error("ibv_modify_qp", reason);
    }
    return 0;
}

int load_endpoint_connect(struct load_endpoint *endpoint, int socket, struct reason *reason)
{
    const struct plan *plan = endpoint->plan;
    const struct adapter *adapter = &endpoint->adapter;
    struct load_address own =
                            {
                                .gid = adapter->gid,
                                .lid = adapter->port.lid,
                                .mtu = adapter->port.active_mtu,
                                .reads = min_u64(plan->reads,
                                                 min_u64(adapter->limits.max_qp_rd_atom,
                                                         adapter->limits.max_qp_init_rd_atom)),
                            },
                        peer;

    if (!exchange(endpoint, socket, &own, &peer, sizeof(own)) ||
        !exchange(endpoint, socket, endpoint->regions, endpoint->peer_regions,
                  plan->mrs * sizeof(struct load_region)) ||
        !exchange_qp_numbers(endpoint, socket))
        return reason_set(reason, -EPIPE, "the other end left before it had connected");

    int error = choose_path(endpoint, &own, &peer, reason);
    for (uint64_t i = 0; !error && i < plan->qps + plan->idle_qps; i++)
        error = modify_to_rts(endpoint, &endpoint->connections[i], IBV_QPS_INIT, reason);
    return error;
}

int load_endpoint_reconnect(const struct load_endpoint *endpoint,
                            const struct load_connection *connection, struct reason *reason)
{
    return modify_to_rts(endpoint, connection, IBV_QPS_RESET, reason);
}
