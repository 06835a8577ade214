/*
 * swap-stranger PORT
 *
 * Clients that speak to a memory server on this host directly, and break its rules. It has no
 * secret, and a quota of two chunks.
 */
#include <errno.h>
#include <unistd.h>

#include "services/adapter/address.h"
#include "services/require.h"
#include "services/swap/mailbox.h"

struct line {
    struct rdma_cm_id *id;
    struct mailbox mailbox;
    struct swap_hello hello;
};

static union ip_address server;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct registered page;
static struct reason reason;

static void hang_up(struct line *line)
{
    rdma_destroy_qp(line->id);
    rdma_destroy_id(line->id);
    mailbox_close(&line->mailbox);
}

/* Returns the objection, or zero. */
static uint32_t try_hello(struct line *line, struct token *challenge)
{
    struct swap_rejection rejection;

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
    if (!rdma_connect(line->id, &(struct rdma_conn_param){&line->hello, sizeof(line->hello),
                                                          .initiator_depth = 1}))
        return 0;
    memcpy(&rejection, line->id->event->param.conn.private_data, sizeof(rejection));
    *challenge = rejection.challenge;
    hang_up(line);
    return rejection.objection;
}

static struct line greet(uint8_t name)
{
    struct line line = {.hello = {SWAP_PROTOCOL, MIB, .client = {{name}}}};
    struct token challenge;

    REQUIRE(try_hello(&line, &challenge) == OBJECTION_PROOF);
    line.hello.proof = secret_prove(&(struct secret){{0}}, false, &line.hello, &challenge);
    REQUIRE(try_hello(&line, &challenge) == 0);
    return line;
}

static bool completes(void)
{
    struct ibv_wc completion;

    while (ibv_poll_cq(cq, 1, &completion) == 0)
        continue;
    return completion.status == IBV_WC_SUCCESS;
}

/* A server that hangs up gives no order back. */
static struct swap_message ask(struct line *line, uint32_t order, uint32_t chunk)
{
    struct swap_message message = {.order = order, chunk};

    REQUIRE(mailbox_expect(&line->mailbox, line->id->qp));
    REQUIRE(mailbox_send(&line->mailbox, line->id->qp, &message) && completes());
    while (order <= ORDER_LEAVE && chunk < MOST_CHUNKS && mailbox_take(&line->mailbox, &message))
        continue;
    return message;
}

/* Writes `value`, or with a negative one reads. */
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
    struct token challenge;

    alarm(60);
    REQUIRE(argc == 2);
    server.ipv4 = (struct sockaddr_in){AF_INET, htons(strtoul(argv[1], NULL, 10)),
                                       .sin_addr = {htonl(INADDR_LOOPBACK)}};

    struct line owner = greet(1), other = greet(2), replay = {.hello = owner.hello};
    struct swap_message grant = ask(&owner, ORDER_GRANT, 0);

    REQUIRE(reach(&owner, grant, 'a') && ask(&owner, ORDER_GRANT, 0).key == grant.key);
    REQUIRE(ask(&owner, ORDER_GRANT, 1).address && !ask(&owner, ORDER_GRANT, 2).address);
    REQUIRE(!reach(&other, grant, -1));
    REQUIRE(try_hello(&replay, &challenge) == OBJECTION_PROOF);
    replay.hello.chunk_bytes = 1;
    REQUIRE(try_hello(&replay, &challenge) == OBJECTION_VERSION);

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
