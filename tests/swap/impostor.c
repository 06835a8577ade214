/*
 * swap-impostor PORT
 *
 * A server that lacks the secret, accepts one client anyway, and returns the client's proof as its
 * own. It fails if the client sends it a message before disconnecting.
 */
#include <errno.h>
#include <unistd.h>

#include "services/adapter/address.h"
#include "services/require.h"
#include "services/swap/protocol/mailbox.h"

int main(int argc, char **argv)
{
    struct rdma_cm_id *listener, *id;
    struct mailbox mailbox = {0};
    struct rdma_cm_event *event;
    struct swap_hello hello;
    struct reason reason;
    struct ibv_pd *pd;

    alarm(60);
    REQUIRE(argc == 2);

    union ip_address ip = {.ipv4 = {AF_INET, htons(strtoul(argv[1], NULL, 10))}};
    REQUIRE(!rdma_create_id(NULL, &listener, NULL, RDMA_PS_TCP) &&
            !rdma_bind_addr(listener, &ip.any) && !rdma_listen(listener, 1));
    dprintf(STDOUT_FILENO, "ready\n");
    REQUIRE(!rdma_get_request(listener, &id));
    memcpy(&hello, id->event->param.conn.private_data, sizeof(hello));

    struct swap_welcome welcome = {1, GIB, hello.proof};
    REQUIRE((pd = ibv_alloc_pd(id->verbs)) && !mailbox_open(&mailbox, pd, &reason));
    REQUIRE(!rdma_create_qp(id, pd,
                            &(struct ibv_qp_init_attr){.send_cq = mailbox.cq,
                                                       .recv_cq = mailbox.cq,
                                                       .cap = {1, 1, 1, 1, 0},
                                                       .qp_type = IBV_QPT_RC}));
    REQUIRE(mailbox_post_receive(&mailbox, id->qp));
    REQUIRE(!rdma_accept(
        id, &(struct rdma_conn_param){&welcome, sizeof(welcome), .responder_resources = 1}));
    REQUIRE(!rdma_get_cm_event(id->channel, &event) && event->event == RDMA_CM_EVENT_DISCONNECTED);
    REQUIRE(mailbox_receive(&mailbox, &(struct swap_message){0}) != 0);
    _exit(0);
}
