/*
 * A libFuzzer target for the link to a memory server. It mocks rdma_cm and the mailbox, and so
 * plays the server. The client may use only a server that proves the secret, and must leak nothing.
 * After the opening everything runs on the link's monitor thread, so an input is deterministic.
 */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "../fuzz_input.h"
#include "../services/require.h"
#include "services/swap/store/store.h"

static const struct export_settings settings = {.server_count = 1, .secret = {{1}, "secret"}};
static struct input input;
static struct store store;
static struct swap_link *const our_link = store.links;
static struct ibv_device model;
static struct ibv_context device = {.device = &model};
static struct ibv_pd domain = {.context = &device};
static struct ibv_comp_channel completions = {.fd = -1};
static struct rdma_cm_id connection;
static struct ibv_qp queue_pair;
static struct rdma_cm_event next_event;
static struct swap_message op;
static bool has_connection, is_proven, is_answered;

static bool fails(void)
{
    errno = ENOMEM;
    return take(&input, 1) == UINT8_MAX;
}

static void use_link(uint32_t chunk)
{
    struct grant grant;
    int error = remote_backend.grant(our_link, chunk, &grant);

    REQUIRE(error == -EIO ? !store.up : error == -ENOSPC || grant.address);
    if (!error)
        REQUIRE(remote_backend.free(our_link, chunk) == 0 || !store.up);
}

int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout_ms);

/* The link polls two descriptors between control requests, and one during a request. */
int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout_ms)
{
    uint32_t code = take(&input, 1);

    (void)timeout_ms;
    store.is_stopping = !input.size;
    if (count == 2 && store.up && code & 1)
        use_link(code);
    watched->revents = code & 2;
    return 0;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    static struct rdma_event_channel channel;

    channel.fd = eventfd(0, 0);
    return &channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    REQUIRE(!has_connection && !store.up);
    connection = (struct rdma_cm_id){&device, channel, context, .ps = ps};
    *id = &connection;
    has_connection = true;
    is_proven = false;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    REQUIRE(has_connection && !id->qp && !store.up);
    has_connection = false;
    return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
    (void)id, (void)level, (void)optname, (void)optval, (void)optlen;
    return 0;
}

static int bring_event(enum rdma_cm_event_type type)
{
    next_event = (struct rdma_cm_event){.event = fails() ? take(&input, 1) % 16 : type};
    return -fails();
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    (void)id, (void)src_addr, (void)dst_addr, (void)timeout_ms;
    return bring_event(RDMA_CM_EVENT_ADDR_RESOLVED);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    (void)id, (void)timeout_ms;
    return bring_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    static union {
        struct swap_welcome welcome;
        struct swap_rejection rejection;
    } answer;
    uint32_t code = take(&input, 1);
    struct handshake handshake = {*(const struct swap_hello *)conn_param->private_data,
                                  our_link->challenge, channel_binding_at_client(id)};
    struct swap_welcome genuine = {.session = code / 2 % 2, MIB};
    int error = bring_event(code & 1 ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_ESTABLISHED);

    handshake_sign_welcome(&handshake, &settings.secret, &genuine);
    answer.welcome = genuine;
    if (code & 1)
        answer.rejection = (struct swap_rejection){SWAP_PROTOCOL, REJECT_CHALLENGE, {{code}}};
    mutate(&input, &answer, sizeof(answer));

    uint8_t size = fails() ? take(&input, 1) % sizeof(answer) : sizeof(answer);
    next_event.param.conn = (struct rdma_conn_param){.private_data = size ? &answer : NULL, size};
    is_proven = size == sizeof(answer) && memcmp(&answer.welcome, &genuine, size) == 0;
    return error;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    (void)channel;
    *event = &next_event;
    return -fails();
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    *event = (struct rdma_cm_event){0};
    return 0;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    REQUIRE(pd == &domain && qp_init_attr->qp_type == IBV_QPT_RC);
    id->qp = fails() ? NULL : &queue_pair;
    return id->qp ? 0 : -1;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    id->qp = NULL;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
    REQUIRE(has_connection && id->qp);
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    REQUIRE(qp == &queue_pair && attr->qp_state == IBV_QPS_ERR && attr_mask == IBV_QP_STATE);
    return 0;
}

int mailbox_open(struct mailbox *mailbox, struct ibv_pd *pd, struct reason *reason)
{
    REQUIRE(pd == &domain && !mailbox->channel);
    mailbox->channel = &completions;
    return fails() ? reason_set(reason, -ENOMEM, "no memory") : 0;
}

void mailbox_close(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){0};
}

bool mailbox_post_receive(struct mailbox *mailbox, struct ibv_qp *qp)
{
    REQUIRE(mailbox->channel && qp == &queue_pair);
    return !fails();
}

bool mailbox_send(struct mailbox *mailbox, struct ibv_qp *qp, const struct swap_message *message)
{
    REQUIRE(mailbox->channel && qp == &queue_pair && is_proven);
    op = *message;
    is_answered = false;
    return !fails();
}

int mailbox_receive(struct mailbox *mailbox, struct swap_message *message)
{
    uint32_t code = take(&input, 1);

    REQUIRE(mailbox->channel && !is_answered);
    if (code >= 240)
        return code % 2 ? -EAGAIN : -EIO;
    *message = (struct swap_message){op.op, op.chunk, .address = code};
    mutate(&input, message, sizeof(*message));
    is_answered = true;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct state_header header;
    uint32_t holders = 1, states[256] = {PAGE_PRESENT | 1};
    struct swap_state state = {.header = &header, .holders = &holders};
    struct chunk chunk = {.holders = 1};
    struct reason reason = {""};

    header.links->session = size % 2;
    input = (struct input){bytes, size};
    store = (struct store){&settings,
                           PTHREAD_MUTEX_INITIALIZER,
                           PTHREAD_COND_INITIALIZER,
                           .state = &state,
                           .chunk_pages = 256,
                           .chunk_count = 1,
                           .chunks = &chunk,
                           .states = states,
                           .has_repair_thread = true,
                           .traffic = {.pd = &domain, .buffers.bytes = (void *)&domain}};
    *our_link = (struct swap_link){&store, &remote_backend, .wake_fd = -1};
    REQUIRE(remote_backend.open(our_link, &reason) == 0 || *reason.text);
    remote_backend.close(our_link);
    REQUIRE(!has_connection && !store.up);
    return 0;
}
