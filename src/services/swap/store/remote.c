/*
 * The backend for a memory server. Each link has a monitor thread, which pings the server and
 * reconnects when the connection breaks. Only that thread creates and destroys the QP while the
 * store runs. Any thread may post on the QP while it is a user of the link.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os/thread.h"
#include "services/adapter/adapter.h"
#include "services/swap/store/store.h"

#define RESOLVE_TIMEOUT_MS 2000
#define REPLY_TIMEOUT_NS (5 * SECOND)
#define PING_INTERVAL_MS 1000
#define RETRY_PAUSE_MS 200
/* Another client may use a challenge first, so a connection can take several attempts. */
#define MAX_CHALLENGES 20
/* 268 ms. With seven retries, a dead server is detected in about two seconds. */
#define ACK_TIMEOUT 16
#define RETRIES 7

/*
 * Sleeps until `fd` is readable, the monitor is woken or the time is up. Returns whether `fd` is
 * readable.
 */
static bool await_readable(struct swap_link *link, int fd, int timeout_ms)
{
    struct pollfd watched[] = {{fd, POLLIN, 0}, {link->wake_fd, POLLIN, 0}};

    if (poll(watched, ARRAY_SIZE(watched), timeout_ms) > 0 && watched[1].revents)
        eventfd_read(link->wake_fd, &(eventfd_t){0});
    return watched[0].revents;
}

static int exchange(struct swap_link *link, struct swap_message *message)
{
    uint64_t end_ns = clock_now_ns() + REPLY_TIMEOUT_NS;
    struct pollfd watched = {link->mailbox.channel->fd, POLLIN, 0};
    struct swap_message op = *message;
    int error;

    if (!mailbox_post_receive(&link->mailbox, link->id->qp) ||
        !mailbox_send(&link->mailbox, link->id->qp, message))
        return -EIO;
    while ((error = mailbox_receive(&link->mailbox, message)) == -EAGAIN && clock_now_ns() < end_ns)
        poll(&watched, 1, PING_INTERVAL_MS);
    return error || message->op != op.op || message->chunk != op.chunk ? -EIO : 0;
}

static int call(struct swap_link *link, struct swap_message *message)
{
    struct store *store = link->store;

    pthread_mutex_lock(&link->call_lock);

    int error = store->up >> link->index & 1 ? exchange(link, message) : -EIO;
    if (error) {
        pthread_mutex_lock(&store->lock);
        store_mark_link_down(link);
        pthread_mutex_unlock(&store->lock);
    }
    pthread_mutex_unlock(&link->call_lock);
    traffic_reap(store); /* The SEND completes on the same CQ as the READs and WRITEs. */
    return error;
}

static int grant_chunk(struct swap_link *link, uint32_t chunk, struct grant *grant)
{
    struct swap_message message = {.op = SWAP_OP_GRANT, chunk};
    int error = call(link, &message);

    *grant = (struct grant){.address = message.address, message.key};
    return error ? error : message.address ? 0 : -ENOSPC;
}

static int free_chunk(struct swap_link *link, uint32_t chunk)
{
    return call(link, &(struct swap_message){.op = SWAP_OP_FREE, chunk});
}

static enum link_io_result post_io(struct swap_link *link, const struct link_io *io)
{
    struct ibv_sge piece = {(uintptr_t)io->local, io->size, link->store->traffic.buffers.mr->lkey};
    struct ibv_send_wr *refused,
        request = {.wr_id = io->id,
                   .sg_list = &piece,
                   .num_sge = 1,
                   .opcode = io->is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                   .send_flags = IBV_SEND_SIGNALED,
                   .wr.rdma = {io->grant->address + io->offset, io->grant->key}};

    return ibv_post_send(link->id->qp, &request, &refused) ? LINK_IO_FAILED : LINK_IO_POSTED;
}

/* An rdma_cm event, with its private data. */
struct link_event {
    enum rdma_cm_event_type type;
    union {
        struct swap_welcome welcome;
        struct swap_rejection rejection;
    };
};

static struct link_event await_cm_event(struct swap_link *link)
{
    struct link_event result = {.type = RDMA_CM_EVENT_UNREACHABLE};
    uint64_t end_ns = clock_now_ns() + REPLY_TIMEOUT_NS;
    struct rdma_cm_event *event;

    while (rdma_get_cm_event(link->channel, &event)) {
        if (errno != EAGAIN || link->store->is_stopping || clock_now_ns() >= end_ns)
            return result;
        await_readable(link, link->channel->fd, PING_INTERVAL_MS);
    }
    result.type = event->event;
    if (event->param.conn.private_data_len >= sizeof(result.welcome))
        memcpy(&result.welcome, event->param.conn.private_data, sizeof(result.welcome));
    rdma_ack_cm_event(event);
    return result;
}

/* The links of a resumed store may first reach the device in several monitor threads at once. */
static int use_device(struct swap_link *link, struct reason *reason)
{
    pthread_mutex_lock(&link->store->lock);

    int error = traffic_use_device(link->store, link->id->verbs, reason);
    pthread_mutex_unlock(&link->store->lock);
    return error;
}

static int prepare(struct swap_link *link, struct reason *reason)
{
    struct traffic *traffic = &link->store->traffic;
    union ip_address ip = link->store->settings->servers[link->index].address.ip;
    int error;

    if (rdma_create_id(link->channel, &link->id, NULL, RDMA_PS_TCP))
        return adapter_error("rdma_create_id", reason);
    rdma_set_option(link->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){ACK_TIMEOUT},
                    1);
    if (rdma_resolve_addr(link->id, NULL, &ip.any, RESOLVE_TIMEOUT_MS) ||
        await_cm_event(link).type != RDMA_CM_EVENT_ADDR_RESOLVED ||
        rdma_resolve_route(link->id, RESOLVE_TIMEOUT_MS) ||
        await_cm_event(link).type != RDMA_CM_EVENT_ROUTE_RESOLVED)
        return reason_set(reason, -EHOSTUNREACH, "no RDMA device has a way there");
    if ((error = use_device(link, reason)) ||
        (error = mailbox_open(&link->mailbox, traffic->pd, reason)))
        return error;
    if (rdma_create_qp(link->id, traffic->pd,
                       &(struct ibv_qp_init_attr){.send_cq = traffic->cq,
                                                  .recv_cq = link->mailbox.cq,
                                                  .cap = {LINK_QUEUE_DEPTH, 1, 1, 1, 0},
                                                  .qp_type = IBV_QPT_RC}))
        return adapter_error("rdma_create_qp", reason);
    return 0;
}

static int report_wrong_secret(const struct swap_link *link, struct reason *reason)
{
    return reason_set(reason, -EKEYREJECTED,
                      "its secret is not ours; if that server is yours, copy %.180s over its "
                      "secret file and restart the server",
                      link->store->settings->secret.path);
}

/* Returns -EAGAIN if there is a new challenge to answer. */
static int read_rejection(struct swap_link *link, const struct swap_rejection *rejection,
                          struct reason *reason)
{
    if (!rejection->protocol)
        return reason_set(reason, -ECONNREFUSED, "no memory server listens there");
    if (rejection->protocol != SWAP_PROTOCOL || rejection->reason_code == REJECT_VERSION)
        return reason_set(reason, -EPROTONOSUPPORT,
                          "it speaks another protocol; run the same release at both ends");
    link->challenge = rejection->challenge;
    if (rejection->reason_code == REJECT_CHALLENGE)
        return reason_set(reason, -EAGAIN, "other clients keep using its challenges up");
    if (rejection->reason_code == REJECT_PROOF)
        return report_wrong_secret(link, reason);
    return reason_set(reason, -ENOSPC, "it takes no more clients");
}

static struct saved_link *saved_of(const struct swap_link *link)
{
    return &link->store->state->header->links[link->index];
}

/* Sends a request on a link that is not up yet, and so has no other user. */
static int call_early(struct swap_link *link, struct swap_message *message)
{
    int error = exchange(link, message);

    traffic_reap(link->store);
    return error;
}

/* Asks for the chunk again, because addresses and rkeys do not outlast the server's device. */
static int renew_grant(struct swap_link *link, uint32_t index)
{
    struct store *store = link->store;
    struct chunk *chunk = &store->chunks[index];
    struct swap_message message = {.op = SWAP_OP_GRANT, index};

    pthread_mutex_lock(&store->lock);

    bool is_held = chunk->holders >> link->index & 1;
    pthread_mutex_unlock(&store->lock);
    if (!is_held)
        return 0;
    if (call_early(link, &message))
        return -EIO;
    if (!message.address)
        store_forget_chunk(link, index);
    pthread_mutex_lock(&store->lock);
    chunk->grants[link->index] = (struct grant){.address = message.address, message.key};
    pthread_mutex_unlock(&store->lock);
    return 0;
}

/*
 * Makes the store's list of the server's chunks agree with the server's. The session is saved last,
 * so that a successor repeats this if the process is killed meanwhile.
 */
static int take_up_chunks(struct swap_link *link, uint64_t session)
{
    struct saved_link *saved = saved_of(link);
    int error = 0;

    /* An empty state may have the names of a dead export, in order to free that export's chunks. */
    if (!saved->session)
        error = call_early(link, &(struct swap_message){.op = SWAP_OP_LEAVE});
    for (uint32_t i = 0; !error && i < link->store->chunk_count; i++) {
        if (session == saved->session)
            error = renew_grant(link, i);
        else
            store_forget_chunk(link, i);
    }
    state_order();
    if (!error)
        saved->session = session;
    return error;
}

/* The link comes up, and so gets pages, only after the server has proved that it has the secret. */
static int connect_with_proof(struct swap_link *link, struct reason *reason)
{
    struct store *store = link->store;
    const struct swap_secret *secret = &store->settings->secret;
    struct handshake handshake = {
        {.protocol = SWAP_PROTOCOL, store_chunk_bytes(store), saved_of(link)->client_name},
        link->challenge,
        channel_binding_at_client(link->id)};

    arc4random_buf(handshake.hello.nonce, sizeof(handshake.hello.nonce));
    handshake_sign_hello(&handshake, secret);
    if (rdma_connect(link->id, &(struct rdma_conn_param){&handshake.hello, sizeof(handshake.hello),
                                                         .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                         .retry_count = RETRIES}))
        return adapter_error("rdma_connect", reason);

    struct link_event result = await_cm_event(link);
    if (result.type == RDMA_CM_EVENT_REJECTED)
        return read_rejection(link, &result.rejection, reason);
    if (result.type != RDMA_CM_EVENT_ESTABLISHED)
        return reason_set(reason, -ETIMEDOUT, "it does not answer");
    if (!handshake_check_welcome(&handshake, secret, &result.welcome))
        return report_wrong_secret(link, reason);
    if (take_up_chunks(link, result.welcome.session))
        return reason_set(reason, -ETIMEDOUT, "it has stopped answering");
    link->quota_bytes = result.welcome.quota_bytes;
    store_mark_link_up(link);
    return 0;
}

static void close_connection(struct swap_link *link)
{
    if (link->id && link->id->qp)
        rdma_destroy_qp(link->id);
    if (link->id)
        rdma_destroy_id(link->id);
    link->id = NULL;
    mailbox_close(&link->mailbox);
}

static int connect_link(struct swap_link *link, struct reason *reason)
{
    int error = -EAGAIN;

    for (int i = 0; error == -EAGAIN && i < MAX_CHALLENGES; i++) {
        if ((error = prepare(link, reason)) || (error = connect_with_proof(link, reason)))
            close_connection(link);
    }
    return error;
}

/* The error state flushes the posted requests, so every user of the link finishes. */
static void disconnect_link(struct swap_link *link)
{
    struct store *store = link->store;

    pthread_mutex_lock(&store->lock);
    store_mark_link_down(link);
    pthread_mutex_unlock(&store->lock);
    rdma_disconnect(link->id);
    ibv_modify_qp(link->id->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    pthread_mutex_lock(&store->lock);
    while (link->users)
        store_wait(store, NEVER);
    pthread_mutex_unlock(&store->lock);
    close_connection(link);
}

/* Pings until the connection fails or the store stops. Any rdma_cm event means a failure. */
static void ping_until_failure(struct swap_link *link)
{
    while (!await_readable(link, link->channel->fd, PING_INTERVAL_MS) &&
           !link->store->is_stopping && call(link, &(struct swap_message){.op = SWAP_OP_PING}) == 0)
        continue;
}

/*
 * Requests wait for this thread, so it must not block on a log. It records why it failed, and the
 * command thread logs that.
 */
static int reconnect(struct swap_link *link)
{
    struct reason problem;
    int error = connect_link(link, &problem);

    if (error) {
        pthread_mutex_lock(&link->store->lock);
        link->problem = problem;
        link->has_wrong_secret = error == -EKEYREJECTED;
        pthread_mutex_unlock(&link->store->lock);
    }
    return error;
}

/* Call it only while the link is down or about to be, because it may consume an event. */
static void check_device(struct swap_link *link)
{
    const struct store *store = link->store;
    struct rdma_cm_event *event;
    bool is_lost;

    if (!store->hooks.lose_device || store->is_stopping)
        return;
    if (rdma_get_cm_event(link->channel, &event)) {
        is_lost = errno == EIO;
    } else {
        is_lost = event->event == RDMA_CM_EVENT_DEVICE_REMOVAL;
        rdma_ack_cm_event(event);
    }
    if (is_lost)
        store->hooks.lose_device();
}

static void *run_monitor(void *argument)
{
    struct swap_link *link = argument;
    const struct store *store = link->store;

    while (link->id || !store->is_stopping) {
        if (!link->id && reconnect(link)) {
            check_device(link);
            await_readable(link, -1, RETRY_PAUSE_MS);
            continue;
        }
        ping_until_failure(link);
        if (store->is_stopping && store->has_repair_thread)
            call(link, &(struct swap_message){.op = SWAP_OP_LEAVE});
        check_device(link);
        disconnect_link(link);
    }
    return NULL;
}

static int open_link(struct swap_link *link, struct reason *reason)
{
    int error = adapter_open_channel(&link->channel, reason);

    link->name = link->store->settings->servers[link->index].text;
    pthread_mutex_init(&link->call_lock, NULL);
    if (error)
        return error;
    if ((link->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return adapter_error("eventfd", reason);
    if ((error = reconnect(link)) && !link->store->is_resumed)
        return reason_set(reason, error, "cannot use the server %.80s: %.290s", link->name,
                          link->problem.text);
    link->has_monitor = thread_start_quiet(&link->monitor, "swap-link", run_monitor, link) == 0;
    return link->has_monitor ? 0 : reason_set(reason, -EAGAIN, "cannot start a thread");
}

static void close_link(struct swap_link *link)
{
    if (link->has_monitor) {
        eventfd_write(link->wake_fd, 1);
        pthread_join(link->monitor, NULL);
    }
    close_connection(link);
    if (link->channel)
        rdma_destroy_event_channel(link->channel);
    if (link->wake_fd >= 0)
        close(link->wake_fd);
}

const struct backend remote_backend = {open_link, close_link, grant_chunk, free_chunk, post_io};
