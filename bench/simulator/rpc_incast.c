#include "bench/simulator/rpc_incast.h"

#include <errno.h>
#include <stdlib.h>

#include "base/histogram.h"
#include "bench/simulator/rpc_node.h"

#define WARM_UP_NS (50 * MILLISECOND)
#define MEASURED_NS (150 * MILLISECOND)

struct incast_layout {
    size_t clients;
    uint64_t link_bps, bottleneck_bps, queue_bytes, delay_ns; /* Zero is the fabric's default. */
};

struct rpc_sender {
    struct rpc_node node;
    struct fv_rpc_session *session;
    const void *request;
    int error;
};

struct rpc_incast_run {
    struct fabric fabric;
    struct rpc_node server;
    struct rpc_sender senders[RPC_INCAST_CLIENTS];
    struct histogram round_trips;
    uint64_t packets, bytes;
    uint8_t request[MIB];
};

static bool observe(struct fabric *fabric, struct node *to, const struct datagram *datagram)
{
    struct rpc_incast_run *incast = container_of(fabric, struct rpc_incast_run, fabric);
    struct rpc_header header;

    memcpy(&header, datagram->bytes, sizeof(header));
    if (to == &incast->server.node) {
        incast->bytes += datagram->size - sizeof(header);
        incast->packets++;
    } else if (header.stamp) {
        histogram_record(&incast->round_trips, stamp_age_ns(header.stamp, fabric->now_ns));
    }
    return true;
}

static void acknowledge(struct fv_rpc_request *request, const void *data, size_t size,
                        void *context)
{
    (void)size, (void)context;
    request_set_response(request, data, 0, false);
    request_answer(request);
}

static void send_next(int status, const void *response, size_t size, void *context)
{
    struct rpc_sender *sender = context;
    struct fv_rpc_submission call = {
        .request = sender->request, .request_size = MIB, .done = send_next, .context = sender};

    (void)response, (void)size;
    sender->error = status ? status : call_submit(sender->session, &call, 0, NULL);
}

static int start(struct rpc_incast_run *incast, size_t clients, uint32_t flags)
{
    struct fv_rpc_options options = {.flags = flags, .max_sessions = 64, .max_calls = 256};
    int error;

    fabric_add(&incast->fabric, &incast->server.node, MAX_MTU_BYTES, 1024);
    if ((error = rpc_node_start(&incast->server, options)) ||
        (error = server_set_handler(&incast->server.core.server, 0,
                                    (struct handler){.run = acknowledge})))
        return error;
    for (size_t i = 0; i < clients; i++) {
        struct rpc_sender *sender = &incast->senders[i];

        fabric_add(&incast->fabric, &sender->node.node, MAX_MTU_BYTES, 1024);
        if ((error = rpc_node_start(&sender->node, options)) ||
            (error = rpc_node_connect(&sender->node, &incast->server, &sender->session)))
            return error;
        sender->request = incast->request;
        send_next(0, NULL, 0, sender);
    }
    return 0;
}

static int run(struct incast_layout layout, uint32_t flags, struct rpc_incast *figures)
{
    struct rpc_incast_run *incast = calloc(1, sizeof(*incast));

    if (!incast)
        return -ENOMEM;
    fabric_init(&incast->fabric, 1);
    incast->fabric.link_bps = max_u64(incast->fabric.link_bps, layout.link_bps);
    incast->fabric.delay_ns = max_u64(incast->fabric.delay_ns, layout.delay_ns);
    incast->fabric.queue_bytes = layout.queue_bytes;
    incast->server.node.downlink_bps = layout.bottleneck_bps;

    int error = start(incast, layout.clients, flags);
    if (!error) {
        fabric_run(&incast->fabric, WARM_UP_NS);
        incast->fabric.tap = observe;
        incast->server.node.dropped = 0;
        fabric_run(&incast->fabric, MEASURED_NS);
    }
    *figures = (struct rpc_incast){histogram_quantile(&incast->round_trips, 0.5),
                                   histogram_quantile(&incast->round_trips, 0.99),
                                   8.0 * SECOND * (double)incast->bytes / MEASURED_NS,
                                   (double)incast->packets /
                                       (double)(incast->packets + incast->server.node.dropped)};
    for (size_t i = 0; i < RPC_INCAST_CLIENTS; i++) {
        error = error ? error : incast->senders[i].error;
        rpc_node_kill(&incast->senders[i].node);
    }
    rpc_node_kill(&incast->server);
    fabric_destroy(&incast->fabric);
    free(incast);
    return error;
}

int rpc_incast_run(uint32_t flags, struct rpc_incast *figures)
{
    return run((struct incast_layout){.clients = RPC_INCAST_CLIENTS}, flags, figures);
}

int rpc_incast_run_bottleneck(uint32_t flags, struct rpc_incast *figures)
{
    return run((struct incast_layout){8, 100e9, 1e9, 256 * KIB, 25 * MICROSECOND}, flags, figures);
}
