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
#include "services/swap/protocol/handshake.h"
#include "services/swap/protocol/mailbox.h"

#define MORE_THAN_ALL_SLOTS 300

struct connection {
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

static void close_connection(struct connection *connection)
{
    rdma_destroy_qp(connection->id);
    rdma_destroy_id(connection->id);
    mailbox_close(&connection->mailbox);
}

static void prepare(struct connection *connection)
{
    REQUIRE(!rdma_create_id(NULL, &connection->id, NULL, RDMA_PS_TCP));
    REQUIRE(!rdma_resolve_addr(connection->id, NULL, &server.any, 2000) &&
            !rdma_resolve_route(connection->id, 2000));
    if (!pd) {
        REQUIRE((pd = ibv_alloc_pd(connection->id->verbs)));
        REQUIRE((cq = ibv_create_cq(pd->context, 64, NULL, NULL, 0)));
        REQUIRE(!registered_create(&page, pd, NULL, SWAP_PAGE_BYTES, 0, &reason));
    }
    REQUIRE(!mailbox_open(&connection->mailbox, pd, &reason));
    REQUIRE(!rdma_create_qp(connection->id, pd,
                            &(struct ibv_qp_init_attr){.send_cq = cq,
                                                       .recv_cq = connection->mailbox.cq,
                                                       .cap = {4, 1, 1, 1, 0},
                                                       .qp_type = IBV_QPT_RC}));
}

/* Sends the hello unchanged. Returns the reject reason, or zero. */
static uint32_t send_hello(struct connection *connection)
{
    struct swap_hello *hello = &connection->handshake.hello;
    struct swap_rejection rejection;

    if (!rdma_connect(connection->id,
                      &(struct rdma_conn_param){hello, sizeof(*hello), .initiator_depth = 1}))
        return 0;
    memcpy(&rejection, connection->id->event->param.conn.private_data, sizeof(rejection));
    connection->handshake.challenge = rejection.challenge;
    close_connection(connection);
    return rejection.reason_code;
}

/* Fetches the challenge, and prepares the connection that will answer. */
static struct connection fetch_challenge(uint32_t name)
{
    struct connection connection = {.handshake.hello = {.protocol = SWAP_PROTOCOL, MIB}};

    memcpy(&connection.handshake.hello.client, &name, sizeof(name));
    prepare(&connection);
    REQUIRE(send_hello(&connection) == REJECT_CHALLENGE);
    prepare(&connection);
    connection.handshake.binding = channel_binding_at_client(connection.id);
    return connection;
}

static uint32_t send_proof(struct connection *connection, const struct swap_secret *with)
{
    handshake_sign_hello(&connection->handshake, with);
    return send_hello(connection);
}

static struct connection connect_with_proof(uint32_t name)
{
    struct connection connection = fetch_challenge(name);

    REQUIRE(send_proof(&connection, &secret) == 0);
    return connection;
}

static void check_wrong_secrets_take_no_slot(void)
{
    struct connection connection = fetch_challenge(0);

    for (uint32_t name = 0; name < MORE_THAN_ALL_SLOTS; name++) {
        memcpy(&connection.handshake.hello.client, &name, sizeof(name));
        REQUIRE(send_proof(&connection, &(struct swap_secret){0}) == REJECT_PROOF);
        prepare(&connection);
        connection.handshake.binding = channel_binding_at_client(connection.id);
    }
    REQUIRE(send_proof(&connection, &secret) == 0);
    close_connection(&connection);
}

/* A relay forwards a valid proof that its victim made for another port, host or QP. */
static void check_relayed_proofs_are_refused(void)
{
    for (int i = 0; i < 3; i++) {
        struct connection connection = fetch_challenge(0);
        struct rdma_cm_id victim = *connection.id;

        victim.route.addr.dst_sin.sin_port += i == 0;
        victim.route.addr.dst_sin.sin_addr.s_addr += i == 1;
        victim.qp = &(struct ibv_qp){.qp_num = connection.id->qp->qp_num + (i == 2)};
        connection.handshake.binding = channel_binding_at_client(&victim);
        REQUIRE(send_proof(&connection, &secret) == REJECT_PROOF);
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
static struct swap_message send_request(struct connection *connection, uint32_t op, uint32_t chunk)
{
    struct swap_message message = {.op = op, chunk};

    REQUIRE(mailbox_post_receive(&connection->mailbox, connection->id->qp));
    REQUIRE(mailbox_send(&connection->mailbox, connection->id->qp, &message) && completes());
    while (op <= SWAP_OP_LEAVE && chunk < MAX_CHUNKS &&
           mailbox_receive(&connection->mailbox, &message))
        continue;
    return message;
}

/* Fills the chunk's first page with `value`, or reads that page if `value` is negative. */
static bool access_chunk(struct connection *connection, struct swap_message grant, int value)
{
    struct ibv_sge piece = {(uintptr_t)page.bytes, SWAP_PAGE_BYTES, page.mr->lkey};
    struct ibv_send_wr *refused,
        request = {.sg_list = &piece,
                   .num_sge = 1,
                   .opcode = value < 0 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                   .send_flags = IBV_SEND_SIGNALED,
                   .wr.rdma = {grant.address, grant.key}};

    memset(page.bytes, value, SWAP_PAGE_BYTES);
    return !ibv_post_send(connection->id->qp, &request, &refused) && completes();
}

static void require_disconnected(struct connection *connection)
{
    struct rdma_cm_event *event;

    REQUIRE(!rdma_get_cm_event(connection->id->channel, &event));
    REQUIRE(event->event == RDMA_CM_EVENT_DISCONNECTED);
    rdma_ack_cm_event(event);
    close_connection(connection);
}

int main(int argc, char **argv)
{
    alarm(60);
    REQUIRE(argc == 2 && !swap_secret_load(&secret, NULL, &reason));
    server.ipv4 = (struct sockaddr_in){AF_INET, htons(strtoul(argv[1], NULL, 10)),
                                       .sin_addr = {htonl(INADDR_LOOPBACK)}};
    check_wrong_secrets_take_no_slot();
    check_relayed_proofs_are_refused();

    struct connection owner = connect_with_proof(1), other = connect_with_proof(2),
                      replay = {.handshake = other.handshake};
    struct swap_message grant = send_request(&owner, SWAP_OP_GRANT, 0);

    REQUIRE(access_chunk(&owner, grant, 'a') &&
            send_request(&owner, SWAP_OP_GRANT, 0).key == grant.key);
    REQUIRE(send_request(&owner, SWAP_OP_GRANT, 1).address &&
            !send_request(&owner, SWAP_OP_GRANT, 2).address);
    REQUIRE(!access_chunk(&other, grant, -1));
    prepare(&replay);
    REQUIRE(send_hello(&replay) == REJECT_CHALLENGE);
    replay.handshake.hello.chunk_bytes = 1;
    prepare(&replay);
    REQUIRE(send_hello(&replay) == REJECT_VERSION);

    /* The owner connects again, and a write on its old connection is then too late. */
    struct connection again = connect_with_proof(1);
    REQUIRE(!access_chunk(&owner, grant, 'b'));
    REQUIRE(access_chunk(&again, grant, -1) && page.bytes[0] == 'a');

    send_request(&again, SWAP_OP_FREE, 0);
    REQUIRE(access_chunk(&again, send_request(&again, SWAP_OP_GRANT, 0), -1) && page.bytes[0] == 0);
    send_request(&again, SWAP_OP_FREE, MAX_CHUNKS);
    require_disconnected(&again);
    again = connect_with_proof(1);
    send_request(&again, SWAP_OP_LEAVE + 1, 0);
    require_disconnected(&again);
    _exit(0);
}
