#include "services/swap/server/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "services/adapter/adapter.h"
#include "services/swap/protocol/mailbox.h"
#include "services/swap/server/handover.h"

#define MAX_CLIENTS 256
#define SENDS_DEPTH 8
#define EXPIRY_CHECK_MS 250
#define RESUME_PAUSE_MS 200
#define CHUNK_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define MISMATCH_LOG_INTERVAL_NS (10 * SECOND)

/* Each client has its own protection domain, so another client's rkeys are useless on its QP. */
struct swap_client {
    struct token name;
    char host[INET6_ADDRSTRLEN];
    uint64_t session, heard_ns, held_bytes;
    uint32_t chunk_bytes;
    struct ibv_pd *pd;     /* NULL after a handover, until the client returns. */
    struct rdma_cm_id *id; /* NULL while the client is disconnected. */
    struct mailbox mailbox;
    struct registered chunks[MAX_CHUNKS];
};

struct swap_server {
    const struct server_settings *settings;
    struct rdma_event_channel *channel;
    struct rdma_cm_id *listener;
    struct token challenge;
    uint64_t held_bytes, next_mismatch_log_ns;
    struct swap_client *clients[MAX_CLIENTS];
};

/* Destroys the client's QP, after which none of its WRITEs can land. Its chunks remain. */
static void close_connection(struct swap_client *client)
{
    if (client->id) {
        rdma_disconnect(client->id);
        if (client->id->qp)
            rdma_destroy_qp(client->id);
        rdma_destroy_id(client->id);
    }
    client->id = NULL;
    mailbox_close(&client->mailbox);
}

static void free_chunk(struct swap_server *server, struct swap_client *client,
                       struct registered *chunk)
{
    client->held_bytes -= chunk->size;
    server->held_bytes -= chunk->size;
    registered_destroy(chunk, true);
}

static void free_chunks(struct swap_server *server, struct swap_client *client)
{
    for (size_t i = 0; client->held_bytes; i++)
        free_chunk(server, client, &client->chunks[i]);
}

static void free_client(struct swap_server *server, struct swap_client **slot)
{
    close_connection(*slot);
    free_chunks(server, *slot);
    if ((*slot)->pd)
        ibv_dealloc_pd((*slot)->pd);
    free(*slot);
    *slot = NULL;
}

/*
 * Each chunk is a new memfd, so it holds zeros and no other client's data. Returns false if a chunk
 * from a handover cannot be registered, because a refusal would tell the client that it is lost.
 */
static bool grant(struct swap_server *server, struct swap_client *client,
                  struct swap_message *message)
{
    struct registered *chunk = &client->chunks[message->chunk];
    uint64_t size = client->chunk_bytes;
    struct reason reason;

    if (chunk->bytes && !chunk->mr &&
        !(chunk->mr =
              ibv_reg_mr(client->pd, chunk->bytes, size, IBV_ACCESS_LOCAL_WRITE | CHUNK_ACCESS))) {
        log_line("cannot register a chunk of %s again: %s", client->host, strerror(errno));
        return false;
    }
    if (!chunk->mr && client->held_bytes + size <= server->settings->quota_bytes &&
        server->held_bytes + size <= server->settings->size_bytes) {
        if (registered_create(chunk, client->pd, NULL, size, CHUNK_ACCESS, &reason))
            log_line("no chunk for %s: %s", client->host, reason.text);
        client->held_bytes += chunk->size;
        server->held_bytes += chunk->size;
    }
    message->address = (uintptr_t)chunk->bytes;
    message->key = chunk->mr ? chunk->mr->rkey : 0;
    return true;
}

static bool apply_message(struct swap_server *server, struct swap_client *client,
                          struct swap_message *message)
{
    if (message->chunk >= MAX_CHUNKS || message->op < SWAP_OP_PING || message->op > SWAP_OP_LEAVE)
        return false;
    if (message->op == SWAP_OP_GRANT)
        return grant(server, client, message);
    if (message->op == SWAP_OP_FREE)
        free_chunk(server, client, &client->chunks[message->chunk]);
    else if (message->op == SWAP_OP_LEAVE)
        free_chunks(server, client);
    return true;
}

/* Answers one message. Returns whether more may be waiting. */
static bool serve_client(struct swap_server *server, struct swap_client *client)
{
    struct swap_message message;
    int error = mailbox_receive(&client->mailbox, &message);

    if (error == -EAGAIN)
        return false;
    client->heard_ns = clock_now_ns();
    if (error || !apply_message(server, client, &message) ||
        !mailbox_post_receive(&client->mailbox, client->id->qp) ||
        !mailbox_send(&client->mailbox, client->id->qp, &message))
        close_connection(client);
    return true;
}

/* Adds the client if the name is new. Returns NULL if there is no room, or the sizes differ. */
static struct swap_client *find_client(struct swap_server *server, const struct token *name,
                                       uint32_t chunk_bytes)
{
    struct swap_client **free_slot = NULL, *client;

    for (struct swap_client **slot = server->clients; slot < server->clients + MAX_CLIENTS;
         slot++) {
        if (*slot && token_equals(&(*slot)->name, name))
            return (*slot)->chunk_bytes == chunk_bytes ? *slot : NULL;
        free_slot = *slot ? free_slot : slot;
    }
    if (!free_slot || !(client = calloc(1, sizeof(*client))))
        return NULL;
    client->name = *name;
    client->chunk_bytes = chunk_bytes;
    client->heard_ns = clock_now_ns();
    while (!client->session)
        arc4random_buf(&client->session, sizeof(client->session));
    return *free_slot = client;
}

/* A client keeps to the device by which it first came. */
static bool use_device(struct swap_client *client, struct ibv_context *device)
{
    if (!client->pd)
        client->pd = ibv_alloc_pd(device);
    return client->pd && client->pd->context == device;
}

static void name_host(struct rdma_cm_id *id, char host[INET6_ADDRSTRLEN])
{
    const union ip_address *ip = (const union ip_address *)rdma_get_peer_addr(id);

    inet_ntop(ip->any.sa_family,
              ip->any.sa_family == AF_INET ? (const void *)&ip->ipv4.sin_addr : &ip->ipv6.sin6_addr,
              host, INET6_ADDRSTRLEN);
}

static void welcome(struct swap_server *server, struct swap_client *client, struct rdma_cm_id *id,
                    const struct handshake *handshake)
{
    struct swap_welcome answer = {.session = client->session, server->settings->quota_bytes};
    struct reason reason;

    handshake_sign_welcome(handshake, &server->settings->secret, &answer);
    /* Destroy the old QP first, so that a late WRITE on it cannot overwrite a newer page. */
    close_connection(client);
    client->id = id;
    client->heard_ns = clock_now_ns();
    id->context = client;
    name_host(id, client->host);

    int error = mailbox_open(&client->mailbox, client->pd, &reason);
    if (!error &&
        (rdma_create_qp(id, client->pd,
                        &(struct ibv_qp_init_attr){.send_cq = client->mailbox.cq,
                                                   .recv_cq = client->mailbox.cq,
                                                   .cap = {SENDS_DEPTH, 1, 1, 1, 0},
                                                   .qp_type = IBV_QPT_RC}) ||
         !mailbox_post_receive(&client->mailbox, id->qp) ||
         rdma_accept(id, &(struct rdma_conn_param){&answer, sizeof(answer),
                                                   .responder_resources = RDMA_MAX_RESP_RES})))
        error = adapter_error("accepting", &reason);
    if (error) {
        log_line("no connection for %s: %s", client->host, reason.text);
        close_connection(client);
    }
}

static bool is_valid(const struct swap_hello *hello)
{
    return hello->protocol == SWAP_PROTOCOL && hello->chunk_bytes >= MIN_CHUNK_BYTES &&
           hello->chunk_bytes <= MAX_CHUNK_BYTES && hello->chunk_bytes % SWAP_PAGE_BYTES == 0;
}

/*
 * Logs at most one refusal per interval for all peers together. The log's own limit would not do:
 * it counts each address separately, and an unauthenticated peer can vary its address.
 */
static void log_mismatch(struct swap_server *server, struct rdma_cm_id *id)
{
    char host[INET6_ADDRSTRLEN] = "";
    uint64_t now_ns = clock_now_ns();

    if (now_ns < server->next_mismatch_log_ns)
        return;
    server->next_mismatch_log_ns = now_ns + MISMATCH_LOG_INTERVAL_NS;
    name_host(id, host);
    log_line("refused an export at %s: its secret is not ours; if that export is yours, copy %s "
             "over its secret file",
             host, server->settings->secret.path);
}

/*
 * A request without a valid proof gets no client, protection domain or QP, and does not consume the
 * challenge.
 */
static void answer_request(struct swap_server *server, struct rdma_cm_id *id,
                           const struct handshake *handshake)
{
    uint32_t reason_code = is_valid(&handshake->hello)
                               ? handshake_check_hello(handshake, &server->settings->secret)
                               : REJECT_VERSION;

    if (!reason_code) {
        struct swap_client *client =
            find_client(server, &handshake->hello.client, handshake->hello.chunk_bytes);

        server->challenge = handshake_make_challenge();
        if (client && use_device(client, id->verbs)) {
            welcome(server, client, id, handshake);
            return;
        }
        reason_code = REJECT_NO_ROOM;
    }
    if (reason_code == REJECT_PROOF)
        log_mismatch(server, id);

    struct swap_rejection rejection = {SWAP_PROTOCOL, reason_code, server->challenge};
    rdma_reject(id, &rejection, sizeof(rejection));
    rdma_destroy_id(id);
}

static int take_event(struct swap_server *server, struct reason *reason)
{
    struct handshake handshake = {.challenge = server->challenge};
    struct rdma_cm_event *event;

    if (rdma_get_cm_event(server->channel, &event))
        return errno == EAGAIN ? 0 : reason_set(reason, -EIO, "the device has failed");

    enum rdma_cm_event_type type = event->event;
    struct rdma_cm_id *id = event->id;

    if (type == RDMA_CM_EVENT_CONNECT_REQUEST &&
        event->param.conn.private_data_len >= sizeof(handshake.hello)) {
        memcpy(&handshake.hello, event->param.conn.private_data, sizeof(handshake.hello));
        handshake.binding = channel_binding_at_server(event);
    }
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
        answer_request(server, id, &handshake);
    else if (type != RDMA_CM_EVENT_ESTABLISHED && id->context)
        close_connection(id->context);
    return 0;
}

/*
 * Answers at most one message per client, so that no client can delay the others, and frees expired
 * clients. Returns how long the caller may sleep, in milliseconds.
 */
static int serve_clients(struct swap_server *server, const struct pollfd *watched, bool *has_more)
{
    int sleep_ms = EXPIRY_CHECK_MS;

    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        struct swap_client *client = server->clients[i];

        if (!client)
            continue;
        has_more[i] =
            client->id && (has_more[i] || watched[i].revents) && serve_client(server, client);
        sleep_ms = has_more[i] ? 0 : sleep_ms;

        bool is_overdue = clock_now_ns() - client->heard_ns > server->settings->grace_ns;
        if (is_overdue && client->held_bytes)
            log_line("a client at %s has been silent for too long; its %" PRIu64 " MiB are freed",
                     client->host, client->held_bytes / MIB);
        if (is_overdue || (!client->id && !client->held_bytes))
            free_client(server, &server->clients[i]);
    }
    return sleep_ms;
}

static int serve(struct swap_server *server, int signals, struct reason *reason)
{
    struct pollfd watched[2 + MAX_CLIENTS] = {{signals, POLLIN, 0},
                                              {server->channel->fd, POLLIN, 0}};
    bool has_more[MAX_CLIENTS] = {0};
    int error = 0, sleep_ms = 0;

    while (!error && !watched[0].revents) {
        for (size_t i = 0; i < MAX_CLIENTS; i++) {
            const struct swap_client *client = server->clients[i];

            watched[2 + i] =
                (struct pollfd){client && client->id ? client->mailbox.channel->fd : -1, POLLIN, 0};
        }
        if (poll(watched, ARRAY_SIZE(watched), sleep_ms) < 0)
            continue;
        sleep_ms = serve_clients(server, watched + 2, has_more);
        if (watched[1].revents)
            error = take_event(server, reason);
    }
    return error;
}

static int start_listening(struct swap_server *server, struct reason *reason)
{
    union ip_address ip = server->settings->listen.ip;
    int error = adapter_open_channel(&server->channel, reason);

    if (error)
        return error;
    if (rdma_create_id(server->channel, &server->listener, NULL, RDMA_PS_TCP) ||
        rdma_bind_addr(server->listener, &ip.any) || rdma_listen(server->listener, MAX_CLIENTS))
        return reason_set(reason, -errno, "cannot listen there: %s", adapter_explain_bind(errno));
    printf("fairverbs swap serve: port %u: ready\n", ntohs(rdma_get_src_port(server->listener)));
    fflush(stdout);
    return 0;
}

/* Returns only on failure. */
static void hand_over(const struct swap_server *server, void (*restart)(int handover))
{
    int handover = handover_create(server->settings), error = handover < 0;

    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        const struct swap_client *client = server->clients[i];

        for (uint32_t j = 0; client && !error && j < MAX_CHUNKS; j++) {
            struct handover_chunk chunk = {client->name,        client->session,     "", j,
                                           client->chunk_bytes, client->chunks[j].fd};

            memcpy(chunk.host, client->host, sizeof(chunk.host));
            error = client->chunks[j].bytes && handover_add(handover, &chunk);
        }
    }
    if (!error)
        restart(handover);
}

static int take_over(struct swap_server *server, int handover, struct reason *reason)
{
    struct handover_chunk chunk;

    for (size_t i = 0; handover_read_chunk(handover, i, &chunk); i++) {
        struct swap_client *client = find_client(server, &chunk.client, chunk.size_bytes);
        void *bytes = mmap(NULL, chunk.size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, chunk.fd, 0);

        if (!client || bytes == MAP_FAILED)
            return adapter_error("mapping a chunk", reason);
        client->session = chunk.session;
        memcpy(client->host, chunk.host, sizeof(client->host));
        client->chunks[chunk.index] =
            (struct registered){.bytes = bytes, chunk.size_bytes, chunk.fd};
        client->held_bytes += chunk.size_bytes;
        server->held_bytes += chunk.size_bytes;
    }
    close(handover);
    return 0;
}

/* Until the device is back, each attempt needs a new program. Returns 1 if a signal ends the wait.
 */
static int resume(struct swap_server *server, int handover, void (*restart)(int handover),
                  int signals, struct reason *reason)
{
    int error = start_listening(server, reason);

    if (!error && !(error = take_over(server, handover, reason)))
        return 0;
    handover_report(handover, reason);
    if (poll(&(struct pollfd){signals, POLLIN, 0}, 1, RESUME_PAUSE_MS) > 0)
        return 1;
    restart(handover);
    return error;
}

/* `handover` is negative for a new server. */
static int run(const struct server_settings *settings, int handover, void (*restart)(int handover),
               struct reason *reason)
{
    struct swap_server server = {.settings = settings, .challenge = handshake_make_challenge()};
    struct rlimit files;
    sigset_t ending;

    /* Each chunk takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);

    int signals = signalfd(-1, &ending, SFD_CLOEXEC);
    if (signals < 0)
        return adapter_error("signalfd", reason);

    int error = handover < 0 ? start_listening(&server, reason)
                             : resume(&server, handover, restart, signals, reason);
    if (!error && (error = serve(&server, signals, reason)) && restart)
        hand_over(&server, restart);
    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        if (server.clients[i])
            free_client(&server, &server.clients[i]);
    }
    if (server.listener)
        rdma_destroy_id(server.listener);
    if (server.channel)
        rdma_destroy_event_channel(server.channel);
    close(signals);
    return error < 0 ? error : 0;
}

int swap_serve(const struct server_settings *settings, void (*restart)(int handover),
               struct reason *reason)
{
    return run(settings, -1, restart, reason);
}

int swap_resume(int handover, void (*restart)(int handover), struct reason *reason)
{
    struct handover_header header;

    if (!handover_read_header(handover, &header))
        return reason_set(reason, -EINVAL, "descriptor %d is not a server's handover", handover);
    return run(&header.settings, handover, restart, reason);
}
