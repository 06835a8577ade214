/* A call's life at the server: receiving the request, running it at most once, and answering. */

#include <errno.h>
#include <stdlib.h>

#include "services/rpc/core.h"

static struct fv_rpc_request *allocate(struct rpc_core *core)
{
    struct rpc_server *server = &core->server;
    struct fv_rpc_request *request;

    if (likely(!list_is_empty(&server->free_requests))) {
        request = list_first(&server->free_requests, struct fv_rpc_request, link);
        list_remove(&request->link);
    } else if ((request = calloc(1, sizeof(*request)))) {
        request->core = core;
        request->older = server->newest;
        list_init(&request->link);
        server->newest = request;
    }
    return request;
}

static void drop_data(struct fv_rpc_request *request)
{
    pool_release(&request->core->pool, request->data_buffer);
    request->data_buffer = NULL;
    request->core->stats.unanswered_requests--;
}

static void retire(struct fv_rpc_request *request)
{
    struct rpc_core *core = request->core;

    list_remove(&request->link);
    if (request->last_send > core->io->completed) {
        list_append(&core->server.draining, &request->link);
        return;
    }
    pool_release(&core->pool, request->response_buffer);
    request->response_buffer = NULL;
    list_prepend(&core->server.free_requests, &request->link);
}

void slot_clear(struct rpc_slot *slot)
{
    struct fv_rpc_request *request = slot->request;

    if (slot->state == SLOT_RECEIVING)
        drop_data(request);
    if (slot->state == SLOT_RUNNING) {
        request->session = NULL;
        request->is_abandoned = true;
    } else if (request) {
        retire(request);
    }
    slot->request = NULL;
    slot->state = SLOT_FORGOTTEN;
}

static void send_credit(struct rpc_core *core, const struct rpc_server_session *session,
                        const struct rpc_header *request_header, uint16_t received, uint8_t flags)
{
    struct rpc_header header = *request_header;

    header.kind = RPC_CREDIT;
    header.index = received;
    header.flags = flags;
    core_send(core, &session->address, &header, (struct rpc_payload){0}, NULL);
}

static void send_response(struct rpc_core *core, const struct rpc_server_session *session,
                          const struct rpc_header *request_header, uint32_t first, uint32_t count)
{
    const struct rpc_slot *slot = &session->slots[request_header->call % RPC_SLOTS];
    struct fv_rpc_request *request = slot->request;
    const uint8_t *bytes = request ? request->response : slot->small;
    struct rpc_header header = *request_header;

    header.kind = RPC_RESPONSE;
    header.flags = 0;
    header.code = slot->outcome;
    header.size = request ? request->response_size : slot->small_size;
    if (unlikely(first + count > count_packets(header.size, session->packet_bytes))) {
        core->stats.malformed_packets++;
        return;
    }
    for (uint32_t index = first; index < first + count; index++) {
        header.index = index;
        header.stamp = index + 1 == first + count ? request_header->stamp : 0;
        core_send(core, &session->address, &header,
                  (struct rpc_payload){bytes + (size_t)index * session->packet_bytes,
                                       rpc_payload_size(header.size, index, session->packet_bytes)},
                  request ? &request->last_send : NULL);
    }
}

/*
 * Sends the response's first packet. A small response then moves into the slot, which frees the
 * request.
 */
static void send_first(struct fv_rpc_request *request)
{
    struct rpc_slot *slot = &request->session->slots[request->request_header.call % RPC_SLOTS];

    send_response(request->core, request->session, &request->request_header, 0, 1);
    if (request->response == request->small) {
        memcpy(slot->small, request->small, sizeof(slot->small));
        slot->small_size = request->response_size;
        slot->request = NULL;
        retire(request);
    }
}

void request_answer(struct fv_rpc_request *request)
{
    struct rpc_core *core = request->core;

    drop_data(request);
    if (unlikely(!request->session)) {
        retire(request);
        return;
    }

    struct rpc_slot *slot = &request->session->slots[request->request_header.call % RPC_SLOTS];
    slot->state = SLOT_ANSWERED;
    slot->outcome = request->outcome;
    if (likely(packet_io_room(core->io)))
        send_first(request);
    else
        list_append(&core->server.unsent, &request->link);
}

int request_set_response(struct fv_rpc_request *request, const void *data, size_t size,
                         bool may_share)
{
    struct pool *pool = &request->core->pool;
    void *copy = request->small;

    request->outcome = RPC_ANSWERED;
    if (size > sizeof(request->small)) {
        if (may_share && (request->response_buffer = pool_hold(pool, data, size))) {
            request->response = data;
            request->response_size = size;
            return 0;
        }
        copy = request->response_buffer = pool_alloc(pool, size);
    }
    if (unlikely(!copy)) {
        request->outcome = size > FV_RPC_MAX_SIZE ? RPC_TOO_LARGE : RPC_NO_MEMORY;
        request->response = request->small;
        request->response_size = 0;
        return size > FV_RPC_MAX_SIZE ? -EMSGSIZE : -ENOMEM;
    }
    request->response = size ? memcpy(copy, data, size) : copy;
    request->response_size = size;
    return 0;
}

void request_run(struct fv_rpc_request *request)
{
    request->handler.run(request, request->data, request->request_header.size,
                         request->handler.context);
}

const void *request_keep(struct fv_rpc_request *request)
{
    size_t size = request->request_header.size;

    if (!request->data_buffer && (request->data_buffer = pool_alloc(&request->core->pool, size)))
        request->data = memcpy(request->data_buffer, request->data, size);
    return request->data_buffer;
}

/* Starts to receive a new call. Returns RPC_ANSWERED if it is accepted, or else the refusal. */
static enum rpc_outcome begin(struct rpc_core *core, struct rpc_server_session *session,
                              struct rpc_slot *slot, const struct rpc_header *header)
{
    const struct rpc_server *server = &core->server;
    struct fv_rpc_request *request;

    if (header->code >= server->handler_count || !server->handlers[header->code].run)
        return RPC_NO_HANDLER;
    if (core->stats.unanswered_requests == core->options.max_calls || !(request = allocate(core)))
        return RPC_BUSY;
    request->handler = server->handlers[header->code];
    request->count = count_packets(header->size, session->packet_bytes);
    if ((request->count > 1 || request->handler.is_on_worker) &&
        !(request->data_buffer = pool_alloc(&core->pool, header->size))) {
        retire(request);
        return RPC_BUSY;
    }
    request->session = session;
    request->request_header = *header;
    request->received = 0;
    atomic_store_explicit(&request->is_abandoned, false, memory_order_relaxed);
    slot->request = request;
    slot->state = SLOT_RECEIVING;
    core->stats.unanswered_requests++;
    return RPC_ANSWERED;
}

static void run(struct rpc_core *core, struct rpc_server_session *session, struct rpc_slot *slot,
                const struct rpc_packet *last)
{
    struct fv_rpc_request *request = slot->request;

    slot->state = SLOT_RUNNING;
    request->request_header = last->header;
    request->data = request->data_buffer ? request->data_buffer : last->payload;
    core->stats.handled_requests++;
    if (!request->handler.is_on_worker)
        request_run(request);
    if (likely(slot->state != SLOT_RUNNING))
        return;
    /*
     * The answer comes later. Return the client's credits and its stamp now, so that the handler's
     * time does not count as a round trip.
     */
    request->request_header.stamp = 0;
    if (packet_io_room(core->io))
        send_credit(core, session, &last->header, request->count, 0);
    if (request->handler.is_on_worker)
        core->owner->delegate(core, request);
}

static void receive(struct rpc_core *core, struct rpc_server_session *session,
                    struct rpc_slot *slot, const struct rpc_packet *packet)
{
    const struct rpc_header *header = &packet->header;
    struct fv_rpc_request *request = slot->request;
    bool is_early = header->index > request->received;

    if (unlikely(header->size != request->request_header.size)) {
        core->stats.malformed_packets++;
        return;
    }
    if (unlikely(header->index != request->received)) {
        ++*(is_early ? &core->stats.early_packets : &core->stats.stale_packets);
    } else {
        if (request->data_buffer)
            core_place_part(request->data_buffer, packet, session->packet_bytes);
        request->received++;
    }
    if (request->received == request->count)
        run(core, session, slot, packet);
    else if (is_early || header->flags & RPC_ASK)
        send_credit(core, session, header, request->received, is_early ? RPC_GAP : 0);
}

/*
 * Answers a PULL or a duplicate request: with the response, or with a credit if the handler is
 * running.
 */
static void send_progress(struct rpc_core *core, const struct rpc_server_session *session,
                          const struct rpc_slot *slot, const struct rpc_header *request_header,
                          uint32_t first, uint32_t count)
{
    if (slot->state == SLOT_ANSWERED)
        send_response(core, session, request_header, first, count);
    else if (slot->state == SLOT_RUNNING)
        send_credit(core, session, request_header, slot->request->count, 0);
    else
        core->stats.stale_packets++;
}

static void take_request(struct rpc_core *core, struct rpc_server_session *session,
                         struct rpc_slot *slot, const struct rpc_packet *packet, bool is_new)
{
    const struct rpc_header *header = &packet->header;

    if (!core_check_part(core, packet, session->packet_bytes))
        return;
    if (unlikely(is_new && header->index)) {
        core->stats.early_packets++;
        send_credit(core, session, header, 0, RPC_GAP);
        return;
    }
    if (is_new) {
        slot_clear(slot);
        slot->call = header->call;
        /* Keep a refusal like any response, so that a late duplicate of the request cannot run. */
        if (unlikely(slot->outcome = begin(core, session, slot, header))) {
            core->stats.refused_requests++;
            slot->state = SLOT_ANSWERED;
            slot->small_size = 0;
        }
    }
    if (likely(slot->state == SLOT_RECEIVING))
        receive(core, session, slot, packet);
    else if (header->flags & RPC_ASK)
        send_progress(core, session, slot, header, 0, 1);
    else
        core->stats.stale_packets++;
}

void requests_take(struct rpc_core *core, struct rpc_server_session *session,
                   const struct rpc_packet *packet)
{
    const struct rpc_header *header = &packet->header;
    struct rpc_slot *slot = &session->slots[header->call % RPC_SLOTS];
    bool is_new = slot->state == SLOT_UNUSED || counter_before(slot->call, header->call);

    if (unlikely(is_new ? header->kind == RPC_PULL : header->call != slot->call)) {
        core->stats.stale_packets++;
    } else if (header->kind == RPC_REQUEST) {
        take_request(core, session, slot, packet, is_new);
    } else if (header->kind == RPC_FORGET) {
        slot_clear(slot);
        slot->call = header->call;
    } else if (header->size > RPC_BURST) {
        core->stats.malformed_packets++;
    } else {
        send_progress(core, session, slot, header, header->index, header->size);
    }
}

void requests_advance(struct rpc_core *core)
{
    struct rpc_server *server = &core->server;

    while (unlikely(!list_is_empty(&server->unsent)) && packet_io_room(core->io)) {
        struct fv_rpc_request *request = list_first(&server->unsent, struct fv_rpc_request, link);

        list_remove(&request->link);
        send_first(request);
    }
    list_for_each (request, &server->draining, struct fv_rpc_request, link) {
        if (request->last_send <= core->io->completed)
            retire(request);
    }
}
