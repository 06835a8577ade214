/*
 * A libFuzzer target for the memory server. It mocks rdma_cm, the mailboxes and registered memory,
 * and each poll() consumes a step of the input. No client may get a QP without a proof, another
 * client's rkey, or more than its quota, and nothing may leak.
 */
#include <errno.h>
#include <poll.h>

#include "../fuzz_input.h"
#include "../services/require.h"
#include "services/adapter/adapter.h"
#include "services/swap/protocol/mailbox.h"
#include "services/swap/server/server.h"

#define MAX_CONNECTIONS 8

struct domain {
    struct ibv_pd pd;
    uint64_t held_bytes;
};

struct connection {
    struct rdma_cm_id id;
    struct ibv_qp qp;
    bool is_open, is_proven;
};

static const struct server_settings settings = {
    .size_bytes = 5 * MIB, 3 * MIB, .grace_ns = UINT64_MAX};
static struct input input;
static struct connection connections[MAX_CONNECTIONS];
static struct ibv_mr regions[8];
static struct token challenge;
static uint64_t held_bytes, objects;

static bool fails(void)
{
    errno = ENOMEM;
    return take(&input, 1) == UINT8_MAX;
}

static void *make(size_t size)
{
    objects++;
    return calloc(1, size);
}

static void unmake(void *object)
{
    objects -= object != NULL;
    free(object);
}

void __wrap_log_line(const char *format, ...);

/* Each input has a new server, which would log its first wrong proof. */
void __wrap_log_line(const char *format, ...)
{
    (void)format;
}

int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout_ms);

/* The first descriptor is the signalfd. */
int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout_ms)
{
    uint32_t ready = take(&input, 1);

    (void)timeout_ms;
    watched[0].revents = !input.size;
    watched[1].revents = ready % 2;
    for (nfds_t i = 2; i < count; i++)
        watched[i].revents = watched[i].fd >= 0 && ready >> (1 + i % 7) & 1;
    return 1;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    static struct swap_hello hello;
    static struct ibv_device device;
    static struct ibv_context devices[] = {{.device = &device}, {.device = &device}};
    uint32_t code = take(&input, 1);
    struct connection *connection = &connections[code % MAX_CONNECTIONS];

    (void)channel;
    *event = make(sizeof(**event));
    (*event)->id = &connection->id;
    if (connection->is_open) {
        (*event)->event = code < 128 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_DISCONNECTED;
        return 0;
    }
    *connection = (struct connection){.id.verbs = &devices[code >= 240], .is_open = true};
    connection->id.route.addr.dst_addr.sa_family = AF_INET;
    (*event)->event = RDMA_CM_EVENT_CONNECT_REQUEST;
    (*event)->param.conn =
        (struct rdma_conn_param){.private_data = &hello, sizeof(hello) - fails(), .qp_num = code};

    struct handshake handshake = {{SWAP_PROTOCOL, MIB, .client = {{code / MAX_CONNECTIONS % 4}}},
                                  challenge,
                                  channel_binding_at_server(*event)};
    mutate(&input, &handshake.hello, sizeof(handshake.hello));
    handshake_sign_hello(&handshake, &settings.secret);
    hello = handshake.hello;
    if (take(&input, 1) >= 192)
        mutate(&input, &hello, sizeof(hello));
    connection->is_proven = memcmp(&hello, &handshake.hello, sizeof(hello)) == 0;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    unmake(event);
    return 0;
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    REQUIRE(!id->qp && private_data_len == sizeof(struct swap_rejection));
    challenge = ((const struct swap_rejection *)private_data)->challenge;
    return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    REQUIRE(id->qp && conn_param->private_data_len == sizeof(struct swap_welcome));
    return -fails();
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    REQUIRE(qp_init_attr->recv_cq && pd->context == id->verbs);
    REQUIRE(container_of(id, struct connection, id)->is_proven);
    if (fails())
        return -1;
    id->qp = &container_of(id, struct connection, id)->qp;
    id->qp->pd = pd;
    return 0;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    id->qp = NULL;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
    REQUIRE(container_of(id, struct connection, id)->is_open);
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct connection *connection = container_of(id, struct connection, id);

    REQUIRE(connection->is_open && !id->qp);
    connection->is_open = false;
    return 0;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    static struct connection listener;

    listener = (struct connection){.id = {.channel = channel, .context = context, .ps = ps},
                                   .is_open = true};
    *id = &listener.id;
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    id->route.addr.src_addr = *addr;
    return 0;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    return id && backlog > 0 ? 0 : -1;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    return make(sizeof(struct rdma_event_channel));
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    unmake(channel);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = fails() ? NULL : make(sizeof(struct domain));

    if (pd)
        pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    REQUIRE(!((struct domain *)pd)->held_bytes);
    unmake(pd);
    return 0;
}

int registered_create(struct registered *memory, struct ibv_pd *pd, void *address, size_t size,
                      int remote_access, struct reason *reason)
{
    struct ibv_mr *region = regions + 1;

    if (fails())
        return reason_set(reason, -ENOMEM, "no memory");
    held_bytes += size;
    ((struct domain *)pd)->held_bytes += size;
    REQUIRE(!address && remote_access && held_bytes <= settings.size_bytes &&
            ((struct domain *)pd)->held_bytes <= settings.quota_bytes);
    while (region->pd)
        region++;
    *region = (struct ibv_mr){.pd = pd, .rkey = region - regions};
    *memory = (struct registered){make(1), size, .mr = region};
    return 0;
}

void registered_destroy(struct registered *memory, bool unmaps)
{
    REQUIRE(unmaps);
    if (memory->mr) {
        held_bytes -= memory->size;
        ((struct domain *)memory->mr->pd)->held_bytes -= memory->size;
        memory->mr->pd = NULL;
    }
    unmake(memory->bytes);
    *memory = (struct registered){0};
}

int mailbox_open(struct mailbox *mailbox, struct ibv_pd *pd, struct reason *reason)
{
    REQUIRE(pd && !mailbox->cq);
    if (fails())
        return reason_set(reason, -ENOMEM, "no memory");
    mailbox->cq = make(sizeof(*mailbox->cq));
    mailbox->channel = make(sizeof(*mailbox->channel));
    return 0;
}

void mailbox_close(struct mailbox *mailbox)
{
    unmake(mailbox->cq);
    unmake(mailbox->channel);
    *mailbox = (struct mailbox){0};
}

bool mailbox_post_receive(struct mailbox *mailbox, struct ibv_qp *qp)
{
    REQUIRE(mailbox->cq && qp);
    return !fails();
}

bool mailbox_send(struct mailbox *mailbox, struct ibv_qp *qp, const struct swap_message *message)
{
    REQUIRE(mailbox->cq);
    REQUIRE(message->op != SWAP_OP_GRANT || !message->address ||
            regions[message->key].pd == qp->pd);
    return !fails();
}

int mailbox_receive(struct mailbox *mailbox, struct swap_message *message)
{
    uint32_t code = take(&input, 1);

    REQUIRE(mailbox->cq);
    *message = (struct swap_message){.op = SWAP_OP_PING + code % 4, code / 4 % 8};
    mutate(&input, message, sizeof(*message));
    return code == 0 ? -EAGAIN : code == UINT8_MAX ? -EIO : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct reason reason;

    input = (struct input){bytes, size};
    REQUIRE(swap_serve(&settings, NULL, &reason) == 0 && !objects);
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        REQUIRE(!connections[i].is_open);
    return 0;
}
