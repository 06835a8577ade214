/*
 * swap-stranger PORT
 *
 * Clients that speak the protocol directly to a memory server on this host, and break its rules.
 * The server must have the default secret, and a quota of two chunks.
 */
#include <errno.h>
#include <unistd.h>

#include "services/adapter/address.h"
#include "services/require.h"
#include "services/swap/handshake.h"
#include "services/swap/mailbox.h"

#define MORE_THAN_ALL_SLOTS 300

struct line {
    struct rdma_cm_id *id;
    struct mailbox mailbox;
    struct handshake handshake;
};

static union ip_address server;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct registered page;
static struct swap_secret secret;
static struct reason reason;

static void hang_up(struct line *line)
{
    rdma_destroy_qp(line->id);
    rdma_destroy_id(line->id);
    mailbox_close(&line->mailbox);
}

static void prepare(struct line *line)
{
    REQUIRE(!rdma_create_id(NULL, &line->id, NULL, RDMA_PS_TCP));
    REQUIRE(!rdma_resolve_addr(line->id, NULL, &server.any, 2000) &&
            !rdma_resolve_route(line->id, 2000));
    if (!pd) {
        REQUIRE((pd = ibv_alloc_pd(line->id->verbs)));
        REQUIRE((cq = ibv_create_cq(pd->context, 64, NULL, NULL, 0)));
        REQUIRE(!registered_create(&page, pd, NULL, SWAP_PAGE_BYTES, 0, &reason));
    }
    REQUIRE(!mailbox_open(&line->mailbox, pd, &reason));
    REQUIRE(!rdma_create_qp(line->id, pd,
                            &(struct ibv_qp_init_attr){.send_cq = cq,
                                                       .recv_cq = line->mailbox.cq,
                                                       .cap = {4, 1, 1, 1, 0},
                                                       .qp_type = IBV_QPT_RC}));
}

/* Sends the hello unchanged. Returns the reject reason, or zero. */
static uint32_t send_hello(struct line *line)
{
    struct swap_hello *hello = &line->handshake.hello;
    struct swap_rejection rejection;

    if (!rdma_connect(line->id,
                      &(struct rdma_conn_param){hello, sizeof(*hello), .initiator_depth = 1}))
        return 0;
    memcpy(&rejection, line->id->event->param.conn.private_data, sizeof(rejection));
    line->handshake.challenge = rejection.challenge;
    hang_up(line);
    return rejection.objection;
}

/* Fetches the challenge, and prepares the connection that will answer. */
static struct line approach(uint32_t name)
{
    struct line line = {.handshake.hello = {.protocol = SWAP_PROTOCOL, MIB}};

    memcpy(&line.handshake.hello.client, &name, sizeof(name));
    prepare(&line);
    REQUIRE(send_hello(&line) == OBJECTION_CHALLENGE);
    prepare(&line);
    line.handshake.binding = channel_binding_at_client(line.id);
    return line;
}

static uint32_t answer(struct line *line, const struct swap_secret *with)
{
    handshake_sign_hello(&line->handshake, with);
    return send_hello(line);
}

static struct line greet(uint32_t name)
{
    struct line line = approach(name);

    REQUIRE(answer(&line, &secret) == 0);
    return line;
}

static void check_wrong_secrets_take_no_slot(void)
{
    struct line line = approach(0);

    for (uint32_t name = 0; name < MORE_THAN_ALL_SLOTS; name++) {
        memcpy(&line.handshake.hello.client, &name, sizeof(name));
        REQUIRE(answer(&line, &(struct swap_secret){0}) == OBJECTION_PROOF);
        prepare(&line);
        line.handshake.binding = channel_binding_at_client(line.id);
    }
    REQUIRE(answer(&line, &secret) == 0);
    hang_up(&line);
}

/* A relay forwards a valid proof that its victim made for another port, host or QP. */
static void check_relayed_proofs_are_refused(void)
{
    for (int i = 0; i < 3; i++) {
        struct line line = approach(0);
        struct rdma_cm_id victim = *line.id;

        victim.route.addr.dst_sin.sin_port += i == 0;
        victim.route.addr.dst_sin.sin_addr.s_addr += i == 1;
        victim.qp = &(struct ibv_qp){.qp_num = line.id->qp->qp_num + (i == 2)};
        line.handshake.binding = channel_binding_at_client(&victim);
        REQUIRE(answer(&line, &secret) == OBJECTION_PROOF);
    }
}

static bool completes(void)
{
    struct ibv_wc completion;

    while (ibv_poll_cq(cq, 1, &completion) == 0)
        continue;
    return completion.status == IBV_WC_SUCCESS;
}

/* Sends a request, and waits for the reply unless the request is invalid. */
static struct swap_message ask(struct line *line, uint32_t order, uint32_t chunk)
{
    struct swap_message message = {.order = order, chunk};

    REQUIRE(mailbox_expect(&line->mailbox, line->id->qp));
    REQUIRE(mailbox_send(&line->mailbox, line->id->qp, &message) && completes());
    while (order <= ORDER_LEAVE && chunk < MOST_CHUNKS && mailbox_take(&line->mailbox, &message))
        continue;
    return message;
}

/* Fills the chunk's first page with `value`, or reads that page if `value` is negative. */
static bool reach(struct line *line, struct swap_message grant, int value)
{
    struct ibv_sge piece = {(uintptr_t)page.bytes, SWAP_PAGE_BYTES, page.mr->lkey};
    struct ibv_send_wr *refused,
        request = {.sg_list = &piece,
                   .num_sge = 1,
                   .opcode = value < 0 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                   .send_flags = IBV_SEND_SIGNALED,
                   .wr.rdma = {grant.address, grant.key}};

    memset(page.bytes, value, SWAP_PAGE_BYTES);
    return !ibv_post_send(line->id->qp, &request, &refused) && completes();
}

static void require_hung_up(struct line *line)
{
    struct rdma_cm_event *event;

    REQUIRE(!rdma_get_cm_event(line->id->channel, &event));
    REQUIRE(event->event == RDMA_CM_EVENT_DISCONNECTED);
    rdma_ack_cm_event(event);
    hang_up(line);
}

int main(int argc, char **argv)
{
    alarm(60);
    REQUIRE(argc == 2 && !swap_secret_load(&secret, NULL, &reason));
    server.ipv4 = (struct sockaddr_in){AF_INET, htons(strtoul(argv[1], NULL, 10)),
                                       .sin_addr = {htonl(INADDR_LOOPBACK)}};
    check_wrong_secrets_take_no_slot();
    check_relayed_proofs_are_refused();

    struct line owner = greet(1), other = greet(2), replay = {.handshake = other.handshake};
    struct swap_message grant = ask(&owner, ORDER_GRANT, 0);

    REQUIRE(reach(&owner, grant, 'a') && ask(&owner, ORDER_GRANT, 0).key == grant.key);
    REQUIRE(ask(&owner, ORDER_GRANT, 1).address && !ask(&owner, ORDER_GRANT, 2).address);
    REQUIRE(!reach(&other, grant, -1));
    prepare(&replay);
    REQUIRE(send_hello(&replay) == OBJECTION_CHALLENGE);
    replay.handshake.hello.chunk_bytes = 1;
    prepare(&replay);
    REQUIRE(send_hello(&replay) == OBJECTION_VERSION);

    /* The owner connects again, and a write on its old connection is then too late. */
    struct line again = greet(1);
    REQUIRE(!reach(&owner, grant, 'b'));
    REQUIRE(reach(&again, grant, -1) && page.bytes[0] == 'a');

    ask(&again, ORDER_FREE, 0);
    REQUIRE(reach(&again, ask(&again, ORDER_GRANT, 0), -1) && page.bytes[0] == 0);
    ask(&again, ORDER_FREE, MOST_CHUNKS);
    require_hung_up(&again);
    again = greet(1);
    ask(&again, ORDER_LEAVE + 1, 0);
    require_hung_up(&again);
    _exit(0);
}
