#include "services/datagram/queues.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <sys/mman.h>

#define GRH_BYTES sizeof(struct ibv_grh)
/* The offset in the GRH area at which a RoCEv2 device puts an IPv4 packet's source address. */
#define GRH_IPV4_SOURCE 32
/* The GRH ends a buffer's first cache line, so that the datagram is aligned. */
#define GRH_OFFSET (CACHE_LINE - GRH_BYTES)
#define SENDS_PER_SIGNAL 64
#define RECEIVES_PER_POST 16
#define LINES_AHEAD 8
#define RECEIVE_ID 0 /* A send's wr_id is its value of `sent`, which starts at 1. */

static uint8_t *buffer_at(const struct queues *queues, size_t index)
{
    return queues->memory.bytes + index * queues->stride;
}

/*
 * The buffer for the next send. Short sends, such as the headers of zero-copy packets, take
 * adjacent cache lines, so that the CPU and the device do not touch a new page for each.
 */
static uint8_t *send_buffer(const struct queues *queues, uint32_t size)
{
    size_t first = queues->io.receive_depth, index = queues->io.sent % PACKET_IO_DEPTH;

    if (size > CACHE_LINE)
        return buffer_at(queues, first + index);

    uint8_t *lines = buffer_at(queues, first + PACKET_IO_DEPTH);
    __builtin_prefetch(lines + (index + LINES_AHEAD) % PACKET_IO_DEPTH * CACHE_LINE, 1);
    return lines + index * CACHE_LINE;
}

static void post_sends(struct queues *queues)
{
    struct ibv_send_wr *last = &queues->requests[queues->batched - 1], *bad_request;

    if (queues->needs_signal || last->wr_id - queues->signalled >= SENDS_PER_SIGNAL) {
        last->send_flags |= IBV_SEND_SIGNALED;
        queues->signalled = last->wr_id;
    }
    last->next = NULL;
    if (queues->has_failed || ibv_post_send(queues->qp, queues->requests, &bad_request))
        queues->has_failed = true;
    last->next = last + 1;
    queues->batched = 0;
    queues->needs_signal = false;
}

static uint8_t *queue_send(struct packet_io *io, const struct endpoint_address *to, uint32_t size,
                           const struct zero_copy *zero_copy)
{
    struct queues *queues = container_of(io, struct queues, io);
    struct ibv_ah *ah = routes_find(&queues->routes, to, io);

    if (unlikely(!ah)) {
        queues->unroutable++;
        return send_buffer(queues, size);
    }
    if (queues->batched == QUEUES_BATCH)
        post_sends(queues);

    uint32_t index = queues->batched++;
    struct ibv_send_wr *request = &queues->requests[index];
    bool is_inline = !zero_copy && size <= queues->inline_bytes;
    uint8_t *bytes = is_inline ? queues->inlined[index] : send_buffer(queues, size);

    queues->sges[index][0].addr = (uintptr_t)bytes;
    queues->sges[index][0].length = size;
    if (zero_copy) {
        queues->sges[index][1] =
            (struct ibv_sge){(uintptr_t)zero_copy->bytes, zero_copy->size, zero_copy->key};
        queues->needs_signal = true;
    }
    request->wr_id = ++io->sent;
    request->num_sge = zero_copy ? 2 : 1;
    request->send_flags = is_inline ? IBV_SEND_INLINE : 0;
    request->wr.ud.ah = ah;
    request->wr.ud.remote_qpn = to->qpn;
    return bytes;
}

static void post_receives(struct queues *queues)
{
    struct ibv_recv_wr requests[RECEIVES_PER_POST], *bad_request;
    struct ibv_sge sges[RECEIVES_PER_POST];

    for (size_t i = 0; i < RECEIVES_PER_POST; i++) {
        sges[i] = (struct ibv_sge){(uintptr_t)buffer_at(queues, queues->next_repost) + GRH_OFFSET,
                                   queues->stride - GRH_OFFSET, queues->memory.mr->lkey};
        requests[i] = (struct ibv_recv_wr){RECEIVE_ID, &requests[i + 1], &sges[i], 1};
        if (++queues->next_repost == queues->io.receive_depth)
            queues->next_repost = 0;
    }
    requests[RECEIVES_PER_POST - 1].next = NULL;
    if (queues->has_failed || ibv_post_recv(queues->qp, requests, &bad_request))
        queues->has_failed = true;
}

void queues_flush(struct queues *queues)
{
    if (queues->batched)
        post_sends(queues);
    for (; queues->taken - queues->reposted >= RECEIVES_PER_POST;
         queues->reposted += RECEIVES_PER_POST)
        post_receives(queues);
}

void queues_send_marker(struct queues *queues)
{
    *queue_send(&queues->io, &queues->io.own.address, 1, NULL) = 0;
    queues->needs_signal = true;
    queues_flush(queues);
}

/* An endpoint has one address, so every sender is of the same address family. */
static void read_sender(const struct queues *queues, const struct ibv_wc *completion,
                        const uint8_t *header, struct endpoint_address *from)
{
    const struct endpoint_address *own = &queues->io.own.address;

    if (IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)own->gid)) {
        memcpy(from->gid, own->gid, 12);
        memcpy(from->gid + 12, header + GRH_IPV4_SOURCE, 4);
    } else {
        memcpy(from->gid, header + offsetof(struct ibv_grh, sgid), sizeof(from->gid));
    }
    from->qpn = completion->src_qp;
    from->lid = own->lid ? completion->slid : 0;
}

static void note_arrival(struct queues *queues, const struct ibv_wc *completion)
{
    const uint8_t *buffer = buffer_at(queues, queues->next_arrival);
    struct datagram *datagram = &queues->arrivals[queues->next_arrival];
    bool is_whole = completion->status == IBV_WC_SUCCESS && completion->wc_flags & IBV_WC_GRH &&
                    completion->byte_len >= GRH_BYTES;

    read_sender(queues, completion, buffer + GRH_OFFSET, &datagram->from);
    datagram->bytes = buffer + CACHE_LINE;
    /* A bad receive becomes an empty datagram, which the protocol counts as malformed. */
    datagram->size = is_whole ? completion->byte_len - GRH_BYTES : 0;
    queues->arrived++;
    if (++queues->next_arrival == queues->io.receive_depth)
        queues->next_arrival = 0;
}

/* Prefetches the GRH and the first bytes of each of the next `count` arrivals. */
static void prefetch_arrivals(const struct queues *queues, int count)
{
    for (uint32_t index = queues->next_arrival; count-- > 0;) {
        __builtin_prefetch(buffer_at(queues, index));
        __builtin_prefetch(buffer_at(queues, index) + CACHE_LINE);
        if (++index == queues->io.receive_depth)
            index = 0;
    }
}

int queues_poll(struct queues *queues)
{
    struct ibv_wc completions[QUEUES_BATCH];

    /* If a datagram has arrived, its cache misses then overlap with that of its CQE. */
    prefetch_arrivals(queues, 1);

    int count = queues->has_failed ? 0 : ibv_poll_cq(queues->cq, QUEUES_BATCH, completions);
    if (count > 1)
        prefetch_arrivals(queues, count);
    queues->has_failed |= count < 0;
    for (int i = 0; i < count; i++) {
        const struct ibv_wc *completion = &completions[i];
        bool is_receive = completion->wr_id == RECEIVE_ID;

        if (completion->status != IBV_WC_SUCCESS &&
            !(is_receive && completion->status == IBV_WC_LOC_LEN_ERR))
            queues->has_failed = true;
        else if (is_receive)
            note_arrival(queues, completion);
        else
            queues->io.completed = completion->wr_id;
    }
    return count;
}

static int create_qp(struct queues *queues, struct reason *reason)
{
    struct ibv_context *context = queues->adapter.context;
    uint32_t depth = queues->io.receive_depth;

    if (depth > (uint32_t)queues->adapter.limits.max_qp_wr)
        return reason_set(reason, -EINVAL, "receive_depth is %u, and %s allows %d", depth,
                          context->device->name, queues->adapter.limits.max_qp_wr);
    if (!(queues->channel = ibv_create_comp_channel(context)) ||
        fcntl(queues->channel->fd, F_SETFL, O_NONBLOCK))
        return adapter_error("ibv_create_comp_channel", reason);
    if (!(queues->cq =
              ibv_create_cq(context, (int)depth + PACKET_IO_DEPTH, NULL, queues->channel, 0)))
        return adapter_error("ibv_create_cq", reason);

    /* No verb reports a device's inline limit, so try smaller sizes until one works. */
    for (queues->inline_bytes = QUEUES_INLINE_BYTES;; queues->inline_bytes /= 2) {
        queues->qp =
            ibv_create_qp(queues->pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_UD,
                                                                 .send_cq = queues->cq,
                                                                 .recv_cq = queues->cq,
                                                                 .cap = {PACKET_IO_DEPTH, depth, 2,
                                                                         1, queues->inline_bytes}});
        if (queues->qp || errno != EINVAL || !queues->inline_bytes)
            return queues->qp ? 0 : adapter_error("ibv_create_qp", reason);
    }
}

static int start_qp(struct queues *queues, struct reason *reason)
{
    struct ibv_qp_attr attributes = {.port_num = queues->adapter.port_number,
                                     .qkey = RDMA_UDP_QKEY};
    static const int needs[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                [IBV_QPS_RTS] = IBV_QP_SQ_PSN};

    while (++attributes.qp_state <= IBV_QPS_RTS) {
        if ((errno =
                 ibv_modify_qp(queues->qp, &attributes, IBV_QP_STATE | needs[attributes.qp_state])))
            return adapter_error("ibv_modify_qp", reason);
    }
    for (uint32_t i = 0; i < queues->io.receive_depth; i += RECEIVES_PER_POST)
        post_receives(queues);
    return queues->has_failed ? reason_set(reason, -EIO, "ibv_post_recv failed") : 0;
}

static void prepare_sends(struct queues *queues)
{
    for (size_t i = 0; i < QUEUES_BATCH; i++) {
        queues->sges[i][0].lkey = queues->memory.mr->lkey;
        queues->requests[i] = (struct ibv_send_wr){.next = &queues->requests[i + 1],
                                                   .sg_list = queues->sges[i],
                                                   .opcode = IBV_WR_SEND,
                                                   .wr.ud.remote_qkey = RDMA_UDP_QKEY};
    }
}

int queues_open(struct queues *queues, const struct adapter_spec *spec, uint32_t receive_depth,
                uint8_t traffic_class, struct reason *reason)
{
    struct adapter *adapter = &queues->adapter;
    struct packet_io *io = &queues->io;
    int error = adapter_open(adapter, spec, reason);

    if (error)
        return error;
    *io = (struct packet_io){.send = queue_send,
                             .own.mtu_bytes = 128 << adapter->port.active_mtu,
                             .receive_depth = align_up(receive_depth, RECEIVES_PER_POST),
                             .link_bps = adapter_link_bps(adapter)};
    queues->stride = CACHE_LINE + io->own.mtu_bytes;
    if (!(queues->pd = ibv_alloc_pd(adapter->context)))
        return adapter_error("ibv_alloc_pd", reason);
    if (!(queues->arrivals = calloc(io->receive_depth, sizeof(*queues->arrivals))))
        return adapter_error("calloc", reason);
    routes_init(&queues->routes, queues->pd, adapter, traffic_class);
    if ((error = create_qp(queues, reason)) ||
        (error = registered_create(&queues->memory, queues->pd, NULL,
                                   (size_t)(io->receive_depth + PACKET_IO_DEPTH) * queues->stride +
                                       (size_t)PACKET_IO_DEPTH * CACHE_LINE,
                                   0, reason)))
        return error;
    memcpy(io->own.address.gid, adapter->gid.raw, sizeof(adapter->gid));
    io->own.address.qpn = queues->qp->qp_num;
    if (adapter->port.link_layer != IBV_LINK_LAYER_ETHERNET)
        io->own.address.lid = adapter->port.lid;
    prepare_sends(queues);
    return start_qp(queues, reason);
}

void queues_stop(struct queues *queues)
{
    if (queues->qp)
        ibv_destroy_qp(queues->qp);
    queues->qp = NULL;
    queues->has_failed = true;
    queues->batched = 0;
    queues->io.completed = queues->io.sent;
}

void queues_close(struct queues *queues)
{
    queues_stop(queues);
    routes_destroy(&queues->routes);
    registered_destroy(&queues->memory, true);
    free(queues->arrivals);
    if (queues->cq)
        ibv_destroy_cq(queues->cq);
    if (queues->channel)
        ibv_destroy_comp_channel(queues->channel);
    if (queues->pd)
        ibv_dealloc_pd(queues->pd);
    if (queues->adapter.context)
        ibv_close_device(queues->adapter.context);
}
