#include "bench/load/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/load/oob.h"

#define HOP_LIMIT 64

static const enum ibv_qp_type qp_types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};

/* What the steps to INIT, RTR and RTS take, by transport. */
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

/* Its regions and its QPs' numbers follow it. */
struct station_address {
    union ibv_gid gid;
    uint16_t lid;
    uint8_t mtu, reads;
};

void *station_allocate(const struct plan *plan, uint64_t size, struct reason *reason)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       (plan->shares_memory ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);

    if (bytes != MAP_FAILED)
        return bytes;
    adapter_blame("mmap", reason);
    return NULL;
}

static unsigned remote_access(const struct station *station)
{
    bool has_atomics = station->adapter.limits.atomic_cap != IBV_ATOMIC_NONE;

    return IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
           (has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static int register_memory(struct station *station, struct reason *reason)
{
    uint64_t mrs = station->plan->mrs, stride = align_up(station->geometry.mr_bytes, getpagesize());
    unsigned access = IBV_ACCESS_LOCAL_WRITE | remote_access(station);
    uint8_t *bytes = station_allocate(station->plan, mrs * stride, reason);

    /* One region over all lets a software device move the pages at once, and not region by region.
     */
    if (!bytes || (mrs > 1 && !ibv_reg_mr(station->pd, bytes, mrs * stride, access)))
        return bytes ? adapter_blame("ibv_reg_mr", reason) : -ENOMEM;
    for (uint64_t i = 0; i < mrs; i++) {
        struct ibv_mr *mr = ibv_reg_mr(station->pd, bytes + i * stride, stride, access);

        if (!mr)
            return adapter_blame("ibv_reg_mr", reason);
        station->regions[i] = (struct load_region){(uintptr_t)mr->addr, mr->lkey, mr->rkey};
    }
    return 0;
}

static struct ibv_qp_cap capacity_of(const struct station *station)
{
    const struct plan *plan = station->plan;
    struct ibv_qp_cap capacity = {1, 1, 1, 1, 0};

    if (station->role == ROLE_REQUESTER) {
        capacity.max_send_wr = plan->depth * (plan->verifies ? 2 : 1);
        capacity.max_send_sge = station->geometry.most_sges;
        capacity.max_inline_data = plan->is_inline ? station->geometry.largest_bytes : 0;
    } else if (station->geometry.has_receives) {
        capacity.max_recv_wr = plan->receive_depth;
        capacity.max_recv_sge = plan->receive_sges;
    }
    return capacity;
}

static int open_desk(struct station *station, struct desk *desk, struct reason *reason)
{
    const struct plan *plan = station->plan;
    struct ibv_context *context = station->adapter.context;
    struct ibv_qp_cap capacity = capacity_of(station);
    uint64_t depth = (plan->qps + plan->threads - 1) / plan->threads *
                     max_u64(capacity.max_send_wr, capacity.max_recv_wr);

    if (depth > (uint64_t)station->adapter.limits.max_cqe)
        return reason_set(reason, -EINVAL,
                          "a thread's QPs need %lu completions, and a CQ holds %d; add threads",
                          depth, station->adapter.limits.max_cqe);
    if (plan->uses_events && !(desk->channel = ibv_create_comp_channel(context)))
        return adapter_blame("ibv_create_comp_channel", reason);
    desk->cq = ibv_create_cq(context, (int)depth, NULL, desk->channel, 0);
    return desk->cq ? 0 : adapter_blame("ibv_create_cq", reason);
}

static int create_qps(struct station *station, struct reason *reason)
{
    const struct plan *plan = station->plan;

    for (uint64_t i = 0; i < plan->qps + plan->idle_qps; i++) {
        struct ibv_cq *cq = station->desks[i % plan->threads].cq;
        struct ibv_qp_init_attr init = {
            .qp_context = &station->connections[i],
            .send_cq = cq,
            .recv_cq = cq,
            .cap = i < plan->qps ? capacity_of(station) : (struct ibv_qp_cap){1, 1, 1, 1, 0},
            .qp_type = qp_types[plan->transport],
        };

        if (!(station->connections[i].qp = ibv_create_qp(station->pd, &init)))
            return adapter_blame(errno == EINVAL
                                     ? "ibv_create_qp, with this depth, entries and inline size,"
                                     : "ibv_create_qp",
                                 reason);
    }
    return 0;
}

int station_open(struct station *station, const struct plan *plan, const struct site *site,
                 enum station_role role, struct reason *reason)
{
    *station = (struct station){
        .plan = plan,
        .geometry = plan_geometry(plan),
        .role = role,
        .regions = calloc(plan->mrs, sizeof(struct load_region)),
        .peer_regions = calloc(plan->mrs, sizeof(struct load_region)),
        .desks = calloc(plan->threads, sizeof(struct desk)),
        .connections = calloc(plan->qps + plan->idle_qps, sizeof(struct load_connection)),
    };
    if (!station->regions || !station->peer_regions || !station->desks || !station->connections)
        return reason_set(reason, -ENOMEM, "out of memory");

    int error = adapter_open(&station->adapter, site, reason);
    if (error)
        return error;
    station->pd = ibv_alloc_pd(station->adapter.context);
    error = station->pd ? register_memory(station, reason) : adapter_blame("ibv_alloc_pd", reason);
    for (uint64_t i = 0; !error && i < plan->threads; i++)
        error = open_desk(station, &station->desks[i], reason);
    return error ? error : create_qps(station, reason);
}

/* The requester speaks first, since both at once could fill the socket. */
static bool swap(const struct station *station, int socket, const void *own, void *peers,
                 size_t size)
{
    if (station->role == ROLE_REQUESTER)
        return meeting_tell(socket, own, size) && meeting_hear(socket, peers, size);
    return meeting_hear(socket, peers, size) && meeting_tell(socket, own, size);
}

static bool swap_numbers(struct station *station, int socket)
{
    uint64_t count = station->plan->qps + station->plan->idle_qps;
    uint32_t *numbers = calloc(2 * count, sizeof(*numbers));

    for (uint64_t i = 0; numbers && i < count; i++)
        numbers[i] = station->connections[i].qp->qp_num;

    bool is_done =
        numbers && swap(station, socket, numbers, numbers + count, count * sizeof(*numbers));
    for (uint64_t i = 0; is_done && i < count; i++)
        station->connections[i].peer_number = numbers[count + i];
    free(numbers);
    return is_done;
}

static int choose_path(struct station *station, const struct station_address *own,
                       const struct station_address *peer, struct reason *reason)
{
    const struct plan *plan = station->plan;
    const struct adapter *adapter = &station->adapter;
    uint64_t mtu_bytes = UINT64_C(128) << clamp_u64(peer->mtu, IBV_MTU_256, own->mtu);

    if (plan->mtu_bytes > mtu_bytes ||
        (plan->transport == TRANSPORT_UD && station->geometry.largest_bytes > mtu_bytes))
        return reason_set(reason, -EMSGSIZE, "the ports' MTU is only %lu", mtu_bytes);
    station->path = (struct ibv_qp_attr){
        .path_mtu = __builtin_ctzll(stricter(mtu_bytes, plan->mtu_bytes) / 128),
        .qkey = STATION_QUEUE_KEY,
        .qp_access_flags =
            plan->transport == TRANSPORT_RC ? remote_access(station) : IBV_ACCESS_REMOTE_WRITE,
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
        !(station->ah = ibv_create_ah(station->pd, &station->path.ah_attr)))
        return adapter_blame("ibv_create_ah", reason);
    return 0;
}

static int advance(const struct station *station, const struct load_connection *connection,
                   enum ibv_qp_state first, struct reason *reason)
{
    struct ibv_qp_attr attributes = station->path;

    attributes.dest_qp_num = connection->peer_number;
    for (attributes.qp_state = first; attributes.qp_state <= IBV_QPS_RTS; attributes.qp_state++) {
        if ((errno = ibv_modify_qp(connection->qp, &attributes,
                                   IBV_QP_STATE |
                                       masks[station->plan->transport][attributes.qp_state])))
            return adapter_blame("ibv_modify_qp", reason);
    }
    return 0;
}

int station_connect(struct station *station, int socket, struct reason *reason)
{
    const struct plan *plan = station->plan;
    const struct adapter *adapter = &station->adapter;
    struct station_address own =
                               {
                                   .gid = adapter->gid,
                                   .lid = adapter->port.lid,
                                   .mtu = adapter->port.active_mtu,
                                   .reads = min_u64(plan->reads,
                                                    min_u64(adapter->limits.max_qp_rd_atom,
                                                            adapter->limits.max_qp_init_rd_atom)),
                               },
                           peer;

    if (!swap(station, socket, &own, &peer, sizeof(own)) ||
        !swap(station, socket, station->regions, station->peer_regions,
              plan->mrs * sizeof(struct load_region)) ||
        !swap_numbers(station, socket))
        return reason_set(reason, -EPIPE, "the other end left before it had connected");

    int error = choose_path(station, &own, &peer, reason);
    for (uint64_t i = 0; !error && i < plan->qps + plan->idle_qps; i++)
        error = advance(station, &station->connections[i], IBV_QPS_INIT, reason);
    return error;
}

int station_revive(const struct station *station, const struct load_connection *connection,
                   struct reason *reason)
{
    return advance(station, connection, IBV_QPS_RESET, reason);
}
