/*
 * networks-member GROUP NAME [ADDRESS]
 * A member of a multicast group. It sends "NAME NUMBER" to the group every 10 ms, and prints each
 * message that it receives. With ADDRESS, the member is a physical peer at that address, and builds
 * its own RoCEv2 packets. Otherwise it is an ordinary verbs program.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "params/network.h"
#include "roce/icrc.h"
#include "roce/packet.h"
#include "services/require.h"

#define LIFETIME_SECONDS 120
#define GAP_NS (10 * MILLISECOND)
#define QUEUE_KEY 0x11111111
#define MESSAGE_BYTES 32
#define RECEIVES 1024

struct slot {
    struct ibv_grh header;
    char message[MESSAGE_BYTES];
};

static union ibv_gid group;
static const char *name;

static void write_message(char message[MESSAGE_BYTES], uint32_t number)
{
    snprintf(message, MESSAGE_BYTES, "%s %u", name, number);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
    struct ibv_qp *qp = ibv_create_qp(
        pd, &(struct ibv_qp_init_attr){.send_cq = cq,
                                       .recv_cq = cq,
                                       .cap = {RECEIVES, RECEIVES, 1, 1, MESSAGE_BYTES},
                                       .qp_type = IBV_QPT_UD,
                                       .sq_sig_all = true});
    const int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};

    for (int step = 0; step < 3; step++) {
        struct ibv_qp_attr attributes = {
            .qp_state = IBV_QPS_INIT + step, .qkey = QUEUE_KEY, .port_num = 1};

        REQUIRE(qp && !ibv_modify_qp(qp, &attributes, IBV_QP_STATE | masks[step]));
    }
    return qp;
}

static void post_receive(struct ibv_qp *qp, const struct ibv_mr *mr, uint64_t index)
{
    struct ibv_sge sge = {(uintptr_t)((struct slot *)mr->addr + index), sizeof(struct slot),
                          mr->lkey};
    struct ibv_recv_wr request = {index, .sg_list = &sge, .num_sge = 1}, *failed;

    REQUIRE(!ibv_post_recv(qp, &request, &failed));
}

static void post_send(struct ibv_qp *qp, struct ibv_ah *ah, uint32_t number)
{
    char message[MESSAGE_BYTES] = "";
    struct ibv_sge sge = {(uintptr_t)message, .length = sizeof(message)};
    struct ibv_send_wr *failed, request = {.sg_list = &sge,
                                           .num_sge = 1,
                                           .opcode = IBV_WR_SEND,
                                           .send_flags = IBV_SEND_INLINE,
                                           .wr.ud = {ah, MULTICAST_QPN, QUEUE_KEY}};

    write_message(message, number);
    REQUIRE(!ibv_post_send(qp, &request, &failed));
}

static void run_on_verbs(void)
{
    static struct slot slots[RECEIVES];
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    REQUIRE(context);

    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_cq *cq = ibv_create_cq(context, 2 * RECEIVES, NULL, NULL, 0);
    struct ibv_mr *mr = ibv_reg_mr(pd, slots, sizeof(slots), IBV_ACCESS_LOCAL_WRITE);
    struct ibv_qp *qp = create_qp(pd, cq);
    struct ibv_ah *ah = ibv_create_ah(
        pd, &(struct ibv_ah_attr){.grh = {group, .hop_limit = 1}, .is_global = 1, .port_num = 1});

    REQUIRE(mr && ah);
    for (uint32_t i = 0; i < RECEIVES; i++)
        post_receive(qp, mr, i);
    REQUIRE(!ibv_attach_mcast(qp, &group, 0));
    puts("ready");
    for (uint32_t number = 0;; number++, clock_sleep(GAP_NS)) {
        post_send(qp, ah, number);
        for (struct ibv_wc completion; ibv_poll_cq(cq, 1, &completion) > 0;) {
            if (completion.status != IBV_WC_SUCCESS)
                exit(EXIT_FAILURE);
            if (completion.opcode == IBV_WC_RECV) {
                puts(slots[completion.wr_id].message);
                post_receive(qp, mr, completion.wr_id);
            }
        }
    }
}

static int open_socket(const union ibv_gid *ip)
{
    union socket_address address;
    socklen_t size =
        udp_address_to_socket(&(struct udp_address){*ip, .port = ROCE_UDP_PORT}, &address);
    int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK, 0);

    REQUIRE(fd >= 0 && !bind(fd, &address.any, size));
    return fd;
}

/* Checks the ICRC, as a NIC would. */
static bool print_packet(int fd)
{
    uint8_t bytes[PACKET_MAX_BYTES];
    union socket_address from;
    ssize_t size = recvfrom(fd, bytes, sizeof(bytes), 0, &from.any, &(socklen_t){sizeof(from)});
    struct packet packet;

    if (size < 0)
        return false;

    struct udp_address source = udp_address_from_socket(&from.any);
    REQUIRE(packet_read(&packet, bytes, size) && packet.qpn == MULTICAST_QPN);
    REQUIRE(icrc_is_good(&(struct ip_fields){.source = source.ip,
                                             .destination = group,
                                             .source_port = source.port,
                                             .destination_port = ROCE_UDP_PORT},
                         bytes, size));
    puts((const char *)packet.payload);
    return true;
}

static void run_on_sockets(const union ibv_gid *own)
{
    struct ip_fields fields = {.source = *own,
                               .destination = group,
                               .source_port = ROCE_UDP_PORT,
                               .destination_port = ROCE_UDP_PORT};
    struct packet packet = {.transport = IBV_QPT_UD,
                            .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
                            .qpn = MULTICAST_QPN,
                            .qkey = QUEUE_KEY,
                            .size = MESSAGE_BYTES};
    struct group_req membership = {.gr_interface = if_nametoindex("eth0")};
    union socket_address to;
    socklen_t to_size =
        udp_address_to_socket(&(struct udp_address){group, .port = ROCE_UDP_PORT}, &to);
    int sender = open_socket(own), receiver = open_socket(&group);

    memcpy(&membership.gr_group, &to, to_size);
    REQUIRE(!setsockopt(receiver, gid_is_ipv4(own) ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP,
                        &membership, sizeof(membership)));
    puts("ready");
    for (uint32_t number = 0;; number++, clock_sleep(GAP_NS)) {
        uint8_t bytes[PACKET_MAX_BYTES] = {0};
        uint32_t size = packet_write(&packet, bytes);

        write_message((char *)bytes + packet_headers_size(&packet), number);
        icrc_write(&fields, bytes, size);
        REQUIRE(sendto(sender, bytes, size, 0, &to.any, to_size) == size);
        while (print_packet(receiver))
            continue;
    }
}

int main(int argc, char **argv)
{
    union ibv_gid own;

    if (argc < 3 || argc > 4 || !ip_parse(argv[1], &group) ||
        (argc == 4 && !ip_parse(argv[3], &own))) {
        fprintf(stderr, "usage: %s GROUP NAME [ADDRESS]\n", argv[0]);
        return EXIT_FAILURE;
    }
    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    name = argv[2];
    if (argc == 4)
        run_on_sockets(&own);
    else
        run_on_verbs();
}
