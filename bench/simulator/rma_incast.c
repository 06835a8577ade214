#include "bench/simulator/rma_incast.h"

#include <errno.h>
#include <stdlib.h>

#include "bench/simulator/rma_node.h"

#define WARM_UP_NS (20 * MILLISECOND) /* After each half of the senders has joined. */
#define MEASURED_NS (60 * MILLISECOND)
/* This is 1.25 congestion windows, and a sixth of the sum of the senders' initial windows. */
#define SWITCH_QUEUE_BYTES (640 * KIB)

struct rma_sender {
    struct rma_node node;
    struct fv_rma_peer *peer;
    struct fv_rma_transfer transfer;
    uint64_t bytes;
    int error;
};

struct rma_incast_run {
    struct fabric fabric;
    struct rma_node receiver;
    struct rma_sender senders[RMA_INCAST_SENDERS];
    uint64_t packets;
    uint8_t source[MIB], sink[MIB];
};

static bool observe(struct fabric *fabric, struct node *to, const struct datagram *datagram)
{
    struct rma_incast_run *incast = container_of(fabric, struct rma_incast_run, fabric);

    if (to == &incast->receiver.node && datagram->size > RMA_OVERHEAD_BYTES) {
        incast->senders[datagram->from.gid[15] - 1].bytes += datagram->size - RMA_OVERHEAD_BYTES;
        incast->packets++;
    }
    return true;
}

static void send_next(int status, void *context)
{
    struct rma_sender *sender = context;

    sender->error = status ? status : transfer_start(sender->peer, &sender->transfer);
}

static int join(struct rma_incast_run *incast, struct rma_sender *sender, uint32_t operation)
{
    static const struct fv_rma_key key = {{1}};
    bool is_read = operation == FV_RMA_READ;
    struct rma_node *initiator = is_read ? &incast->receiver : &sender->node;
    struct rma_node *target = is_read ? &sender->node : &incast->receiver;
    uint32_t region = sender - incast->senders;

    fabric_add(&incast->fabric, &sender->node.node, MAX_MTU_BYTES, 1024);

    int error = rma_node_start(&sender->node, (struct fv_rma_options){0});
    if (error ||
        (error = target_expose(&target->core.target, region,
                               is_read ? incast->source : incast->sink, MIB, operation, &key)))
        return error;

    struct fv_rma_grant grant =
        rma_node_derive(initiator, &key, (struct fv_rma_grant){.region = region, operation});
    if (!(sender->peer = rma_node_attach(initiator, target)) ||
        peer_add_grant(sender->peer, &grant))
        return -ENOMEM;
    sender->transfer = (struct fv_rma_transfer){.region = region,
                                                .operation = operation,
                                                .buffer = is_read ? incast->sink : incast->source,
                                                .size = MIB,
                                                .done = send_next,
                                                .context = sender};
    send_next(0, sender);
    return 0;
}

static void measure(struct rma_incast_run *incast, struct rma_incast *figures)
{
    double sum = 0, squares = 0;

    for (size_t i = 0; i < RMA_INCAST_SENDERS; i++)
        incast->senders[i].bytes = 0;
    fabric_run(&incast->fabric, MEASURED_NS);
    for (size_t i = 0; i < RMA_INCAST_SENDERS; i++) {
        sum += (double)incast->senders[i].bytes;
        squares += (double)incast->senders[i].bytes * (double)incast->senders[i].bytes;
    }
    *figures = (struct rma_incast){
        (double)incast->packets / (double)(incast->packets + incast->receiver.node.dropped),
        sum * sum / (RMA_INCAST_SENDERS * squares), 8.0 * SECOND * sum / MEASURED_NS};
}

int rma_incast_run(uint32_t operation, struct rma_incast *figures)
{
    struct rma_incast_run *incast = aligned_alloc(CACHE_LINE, sizeof(*incast));

    if (!incast)
        return -ENOMEM;
    memset(incast, 0, sizeof(*incast));
    fabric_init(&incast->fabric, 1);
    incast->fabric.queue_bytes = SWITCH_QUEUE_BYTES;
    incast->fabric.tap = observe;
    fabric_add(&incast->fabric, &incast->receiver.node, MAX_MTU_BYTES, 1024);

    int error = rma_node_start(&incast->receiver, (struct fv_rma_options){0});
    for (size_t i = 0; !error && i < RMA_INCAST_SENDERS; i++) {
        error = join(incast, &incast->senders[i], operation);
        if ((i + 1) % (RMA_INCAST_SENDERS / 2) == 0)
            fabric_run(&incast->fabric, WARM_UP_NS);
    }
    if (!error)
        measure(incast, figures);
    for (size_t i = 0; i < RMA_INCAST_SENDERS; i++) {
        error = error ? error : incast->senders[i].error;
        rma_node_kill(&incast->senders[i].node);
    }
    rma_node_kill(&incast->receiver);
    fabric_destroy(&incast->fabric);
    free(incast);
    return error;
}
