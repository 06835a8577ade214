#include "services/rma/transfer.h"

#include <errno.h>
#include <stdlib.h>

#include "services/rma/core.h"

#define FIRST_TIMEOUT_NS (10 * MILLISECOND)
#define MIN_TIMEOUT_NS (2 * MILLISECOND)
#define MAX_TIMEOUT_NS SECOND
#define MAX_BACK_OFF 10
/*
 * A target serves packets in arrival order. So while it is serving a higher class, each lower class
 * keeps only this many commands in flight to it.
 */
#define YIELDING_WINDOW 2

struct retry {
    struct list link;
    struct rma_chunk chunk;
    uint32_t size;
};

struct transfer {
    /* In its class queue while it has something to send, and at the end in `finished`. */
    struct list link;
    struct fv_rma_transfer params;
    struct fv_rma_peer *peer;
    struct class_queue *queue;
    struct rma_keyring *ring;
    uint64_t next_grant;   /* For a rekey, the grant that works once it has succeeded. */
    uint64_t issued_bytes; /* The bytes that have been issued at least once. */
    bool is_fully_issued;  /* Every byte has been issued at least once. */
    struct list retries;
    uint32_t in_flight;
    uint64_t progress_ns;
    int status;
};

void transfers_init(struct transfers *transfers, uint32_t max_commands)
{
    aimd_init(&transfers->window, max_commands);
    fair_init(&transfers->root, NULL, 1);
    for (uint32_t i = 0; i < FV_RMA_CLASSES; i++)
        fair_init(&transfers->classes[i], &transfers->root, class_weight(i));
    list_init(&transfers->peers);
    list_init(&transfers->finished);
}

static void init_flow(struct rma_flow *flow, struct transfers *transfers)
{
    aimd_init(&flow->window, transfers->window.limit);
    for (uint32_t i = 0; i < FV_RMA_CLASSES; i++) {
        fair_init(&flow->queues[i].node, &transfers->classes[i], 1);
        flow->queues[i].flow = flow;
        list_init(&flow->queues[i].transfers);
    }
}

struct fv_rma_peer *peer_create(struct rma_core *core)
{
    struct fv_rma_peer *peer = calloc(1, sizeof(*peer));

    if (!peer)
        return NULL;
    peer->core = core;
    list_init(&peer->user);
    list_append(&core->transfers.peers, &peer->link);
    init_flow(&peer->reads, &core->transfers);
    init_flow(&peer->writes, &core->transfers);
    return peer;
}

void peer_set_target(struct fv_rma_peer *peer, const struct endpoint_info *info)
{
    peer->address = info->address;
    peer->packet_bytes =
        min_u64(info->mtu_bytes, peer->core->io->own.mtu_bytes) - RMA_OVERHEAD_BYTES;
    /* Use whole packets, since a command of 4 KiB would end in a small packet. */
    peer->chunk_bytes = FV_RMA_MAX_COMMAND_SIZE - FV_RMA_MAX_COMMAND_SIZE % peer->packet_bytes;
}

static void leave_class_queue(struct transfer *transfer)
{
    list_remove(&transfer->link);
    if (list_is_empty(&transfer->queue->transfers))
        fair_sleep(&transfer->queue->node);
}

/*
 * Puts the transfer in its class queue if it has something to send, or in `finished` if it is done.
 * Otherwise it is in no list, and waits for its commands.
 */
static void requeue(struct transfer *transfer)
{
    leave_class_queue(transfer);
    if (!transfer->status && (!transfer->is_fully_issued || !list_is_empty(&transfer->retries))) {
        list_append(&transfer->queue->transfers, &transfer->link);
        fair_wake(&transfer->queue->node);
    } else if (!transfer->in_flight) {
        list_append(&transfer->peer->core->transfers.finished, &transfer->link);
    }
}

static void fail(struct transfer *transfer, int status)
{
    transfer->status = transfer->status ? transfer->status : status;
    requeue(transfer);
}

static void fail_flow(struct rma_flow *flow, int status)
{
    for (size_t i = 0; i < FV_RMA_CLASSES; i++) {
        list_for_each (transfer, &flow->queues[i].transfers, struct transfer, link)
            fail(transfer, status);
    }
}

void peer_cancel(struct fv_rma_peer *peer, int status)
{
    command_cancel_all(peer, status);
    fail_flow(&peer->reads, status);
    fail_flow(&peer->writes, status);
    heap_remove(&peer->core->transfers.paced, &peer->reads.pace);
    heap_remove(&peer->core->transfers.paced, &peer->writes.pace);
    peer->core->is_due = true;
}

void peer_destroy(struct fv_rma_peer *peer)
{
    peer_cancel(peer, -ECANCELED);
    keyrings_destroy(&peer->keyrings);
    list_remove(&peer->link);
    free(peer);
}

static void free_transfer(struct transfer *transfer)
{
    list_for_each (retry, &transfer->retries, struct retry, link)
        free(retry);
    free(transfer);
}

void transfers_destroy(struct rma_core *core)
{
    list_for_each (peer, &core->transfers.peers, struct fv_rma_peer, link)
        peer_destroy(peer);
    list_for_each (transfer, &core->transfers.finished, struct transfer, link)
        free_transfer(transfer);
}

int peer_add_grant(struct fv_rma_peer *peer, const struct fv_rma_grant *grant)
{
    if (!rma_is_operation(grant->operation))
        return -EINVAL;

    struct rma_keyring *ring = keyrings_make(&peer->keyrings, grant->region, grant->operation);
    if (!ring)
        return -ENOMEM;
    keyring_add(ring, grant);
    return 0;
}

void peer_drop_grants(struct fv_rma_peer *peer, uint32_t region)
{
    for (uint32_t operation = FV_RMA_READ; operation <= FV_RMA_REKEY; operation *= 2) {
        struct rma_keyring *ring = keyrings_find(&peer->keyrings, region, operation);

        if (ring)
            keyring_drop_before(ring, ring->end);
    }
    ciphers_forget(&peer->core->ciphers);
}

/*
 * Adds the rekey grant for the new key. If a rekey succeeds and its outcome is lost, the retry
 * under the old grant is denied, and this grant confirms the rekey.
 */
static int add_next_grant(struct rma_core *core, struct transfer *transfer)
{
    struct fv_rma_grant grant = *keyring_current(transfer->ring);
    struct key_binding binding = {.client = grant.client, grant.region, grant.operation};

    memcpy(binding.gid, core->io->own.address.gid, sizeof(binding.gid));
    core->ciphers.holds_keys = true;

    bool is_made = cipher_derive(core->ciphers.cmac, transfer->params.buffer, &binding, &grant.key);
    if (is_made)
        transfer->next_grant = keyring_add(transfer->ring, &grant);
    WIPE(grant);
    return is_made ? 0 : -EIO;
}

int transfer_start(struct fv_rma_peer *peer, const struct fv_rma_transfer *params)
{
    struct rma_core *core = peer->core;

    if (core->failure)
        return core->failure;
    if (!params->done || !command_is_valid(params->operation, params->offset, params->buffer,
                                           params->size, params->service_class))
        return -EINVAL;

    struct rma_keyring *ring = keyrings_find(&peer->keyrings, params->region, params->operation);
    if (!ring || !keyring_count(ring))
        return -EACCES;

    struct rma_flow *flow = params->operation == FV_RMA_READ ? &peer->reads : &peer->writes;
    struct transfer *transfer = malloc(sizeof(*transfer));
    if (!transfer)
        return -ENOMEM;
    *transfer =
        (struct transfer){.params = *params, peer, &flow->queues[params->service_class], ring};
    list_init(&transfer->link);
    list_init(&transfer->retries);
    if (params->operation == FV_RMA_REKEY)
        transfer->status = add_next_grant(core, transfer);
    requeue(transfer);
    core->is_due = true;
    return 0;
}

static uint64_t timeout_ns(const struct rma_core *core, const struct rma_flow *flow)
{
    uint64_t usual_ns = flow->round_trip_ns
                            ? MIN_TIMEOUT_NS + 2 * flow->round_trip_ns + 4 * flow->deviation_ns
                            : FIRST_TIMEOUT_NS;

    return min_u64(usual_ns << flow->back_off,
                   min_u64(MAX_TIMEOUT_NS, core->options.peer_timeout_ns / 4));
}

/*
 * Takes a retry, or else the next new chunk, and returns its size. A retry keeps its size even if
 * the target has restarted with a smaller MTU, since any command of up to 4 KiB is valid.
 */
static uint32_t next_chunk(struct transfer *transfer, struct rma_chunk *chunk)
{
    uint32_t size;

    if (list_is_empty(&transfer->retries)) {
        size = min_u64(transfer->params.size - transfer->issued_bytes, transfer->peer->chunk_bytes);
        *chunk = (struct rma_chunk){transfer, .at = transfer->issued_bytes};
        transfer->issued_bytes += size;
        transfer->is_fully_issued = transfer->issued_bytes == transfer->params.size;
    } else {
        struct retry *retry = list_first(&transfer->retries, struct retry, link);

        size = retry->size;
        *chunk = retry->chunk;
        list_remove(&retry->link);
        free(retry);
    }
    chunk->grant = transfer->ring->current;
    return size;
}

static void send_chunk(struct rma_core *core, struct transfer *transfer)
{
    const struct fv_rma_transfer *params = &transfer->params;
    struct class_queue *queue = transfer->queue;
    struct rma_chunk chunk;
    uint32_t size = next_chunk(transfer, &chunk);

    command_create(transfer->peer,
                   &(struct fv_rma_command){
                       .grant = keyring_current(transfer->ring),
                       .offset = params->offset + chunk.at,
                       .buffer = size ? (uint8_t *)params->buffer + chunk.at : NULL,
                       .size = size,
                       .service_class = params->service_class,
                       .timeout_ns = timeout_ns(core, queue->flow),
                   },
                   core->now_ns)
        ->chunk = chunk;
    if (!transfer->progress_ns)
        transfer->progress_ns = core->now_ns;
    transfer->in_flight++;
    queue->in_flight++;
    queue->flow->window.in_flight++;
    core->transfers.window.in_flight++;
    fair_charge(&queue->node, class_cost_ns(size));
    if (transfer->is_fully_issued || queue->transfers.previous != &transfer->link)
        requeue(transfer);
}

static void wake_class_queues(struct transfers *transfers, struct rma_flow *flow)
{
    heap_remove(&transfers->paced, &flow->pace);
    for (size_t i = 0; i < FV_RMA_CLASSES; i++) {
        if (!list_is_empty(&flow->queues[i].transfers))
            fair_wake(&flow->queues[i].node);
    }
}

static void serve(struct rma_core *core, struct class_queue *queue)
{
    struct transfer *transfer = list_first(&queue->transfers, struct transfer, link);
    struct rma_flow *flow = queue->flow;
    uint64_t open_ns = aimd_open_ns(&flow->window);

    if (queue->in_flight >= YIELDING_WINDOW &&
        transfer->params.service_class < transfer->peer->highest_class)
        open_ns = NEVER;
    if (open_ns > core->now_ns) {
        fair_sleep(&queue->node);
        if (open_ns != NEVER && !heap_holds(&flow->pace)) {
            flow->pace.key = open_ns;
            heap_insert(&core->transfers.paced, &flow->pace);
        }
    } else if (keyring_count(transfer->ring)) {
        send_chunk(core, transfer);
    } else {
        fail(transfer, -EACCES);
    }
}

void transfers_issue(struct rma_core *core)
{
    struct transfers *transfers = &core->transfers;

    while (transfers->paced.least && transfers->paced.least->key <= core->now_ns)
        wake_class_queues(transfers, container_of(transfers->paced.least, struct rma_flow, pace));
    while (fair_has_work(&transfers->root) && aimd_open_ns(&transfers->window) <= core->now_ns)
        serve(core, container_of(fair_next(&transfers->root), struct class_queue, node));
}

uint64_t transfers_deadline_ns(const struct transfers *transfers)
{
    return min_u64(transfers->paced.least ? transfers->paced.least->key : NEVER,
                   fair_has_work(&transfers->root) ? aimd_open_ns(&transfers->window) : NEVER);
}

static void time_round_trip(struct rma_flow *flow, uint64_t sample_ns)
{
    uint64_t mean_ns = flow->round_trip_ns ? flow->round_trip_ns : sample_ns;

    flow->deviation_ns =
        (3 * flow->deviation_ns + max_u64(mean_ns, sample_ns) - min_u64(mean_ns, sample_ns)) / 4;
    flow->round_trip_ns = (7 * mean_ns + sample_ns + 7) / 8;
    flow->back_off = 0;
}

/* Feeds an ended command's delays and status to the local window and the flow's window. */
static void update_windows(struct rma_core *core, struct rma_flow *flow,
                           const struct rma_command *command)
{
    struct aimd *local = &core->transfers.window;
    uint64_t now_ns = core->now_ns, began_ns = command->submitted_ns;
    uint64_t rest_ns = command->ended_ns - command->issued_ns;
    int status = command->status;

    if (!status) {
        time_round_trip(flow, rest_ns);
        aimd_observe(local, command->issued_ns - began_ns, core->options.local_delay_ns, began_ns,
                     now_ns);
        aimd_observe(&flow->window, rest_ns,
                     aimd_scale_target(&flow->window, core->options.remote_delay_ns), began_ns,
                     now_ns);
    } else if (status == -ETIME) {
        aimd_cut(local, AIMD_COLLAPSE, began_ns, now_ns);
    } else if (status == -EBUSY || status == -ETIMEDOUT || status == -ECOMM) {
        aimd_cut(&flow->window, AIMD_COLLAPSE, began_ns, now_ns);
        /* Lengthen the timeout if the failure was slow. A quick refusal does not call for that. */
        if (began_ns >= flow->backed_off_ns && rest_ns >= timeout_ns(core, flow) / 2) {
            flow->back_off = min_u64(flow->back_off + 1, MAX_BACK_OFF);
            flow->backed_off_ns = now_ns;
        }
    }

    /*
     * A window under 1 multiplies this time. Bound it, so that a delay that is not congestion, such
     * as the target's wait for a core, is not multiplied too.
     */
    uint64_t pace_ns =
        clamp_u64(flow->round_trip_ns, core->options.remote_delay_ns / 4,
                  max_u64(core->options.remote_delay_ns, MIN_TIMEOUT_NS / 8) << flow->back_off);
    aimd_end(local, pace_ns, now_ns);
    aimd_end(&flow->window, pace_ns, now_ns);
    wake_class_queues(&core->transfers, flow);
}

/*
 * Returns whether to retry the chunk. If the whole flow has been stuck for the peer timeout, it
 * fails the flow's other transfers too.
 */
static bool should_retry(struct rma_core *core, struct rma_chunk *chunk, int status)
{
    struct transfer *transfer = chunk->transfer;
    uint64_t limit_ns = core->options.peer_timeout_ns;

    if (status == -EACCES) {
        keyring_note_denial(transfer->ring, chunk->grant);
        if (chunk->oldest_grant != transfer->ring->first)
            chunk->denials = 0;
        chunk->oldest_grant = transfer->ring->first;
        /* Try each grant twice, since the region's key may change during the first pass. */
        return ++chunk->denials < 2 * (uint64_t)keyring_count(transfer->ring);
    }
    if (status != -EBUSY && status != -ETIME && status != -ETIMEDOUT && status != -ECOMM)
        return false;
    if (core->now_ns - transfer->progress_ns < limit_ns)
        return true;
    if (core->now_ns - transfer->queue->flow->succeeded_ns >= limit_ns)
        fail_flow(transfer->queue->flow, status);
    return false;
}

static int try_again(struct rma_core *core, const struct rma_command *command)
{
    struct rma_chunk chunk = command->chunk;
    struct retry *retry;

    if (!should_retry(core, &chunk, command->status))
        return command->status;
    if (!(retry = malloc(sizeof(*retry))))
        return -ENOMEM;
    *retry = (struct retry){.chunk = chunk, command->slot.request.size};
    list_append(&chunk.transfer->retries, &retry->link);
    core->stats.retries++;
    return 0;
}

void transfer_note_end(const struct rma_command *command)
{
    struct transfer *transfer = command->chunk.transfer;
    struct rma_core *core = transfer->peer->core;
    struct class_queue *queue = transfer->queue;
    int status = 0;

    queue->in_flight--;
    update_windows(core, queue->flow, command);
    if (!command->status) {
        transfer->progress_ns = queue->flow->succeeded_ns = core->now_ns;
        keyring_drop_before(transfer->ring, max_u64(command->chunk.grant, transfer->next_grant));
    } else if (!transfer->status) {
        status = try_again(core, command);
    }
    transfer->in_flight--;
    transfer->status = transfer->status ? transfer->status : status;
    if (command->status || !list_is_linked(&transfer->link))
        requeue(transfer);
}

bool transfers_call_back(struct rma_core *core)
{
    struct list *finished = &core->transfers.finished;
    bool has_called_back = !list_is_empty(finished);

    list_for_each (transfer, finished, struct transfer, link) {
        list_remove(&transfer->link);
        transfer->params.done(transfer->status, transfer->params.context);
        free_transfer(transfer);
    }
    return has_called_back;
}
