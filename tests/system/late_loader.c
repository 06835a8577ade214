/*
 * system-late-loader LIBRARY DEVICE [immediate]
 *
 * Loads libibverbs with dlopen() and dlvsym(), as NCCL does, and is not linked with it. Then it
 * makes one large WRITE on a QP that is connected to itself. With "immediate", it posts a
 * message as NCCL does on RoCE, in the form that NCCL_IB_ADAPTIVE_ROUTING selects.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#define LIFETIME_SECONDS 60
#define SIZE (1 << 20)
#define PORT 1

#define VERB(name) ((__typeof__(&(name)))need(dlvsym(library, #name, "IBVERBS_1.1"), #name))

static void *library;
static uint8_t buffers[2][SIZE];

static void check(int error, const char *what)
{
    if (!error)
        return;
    fprintf(stderr, "system-late-loader: %s failed\n", what);
    exit(EXIT_FAILURE);
}

static void *need(void *result, const char *what)
{
    check(!result, what);
    return result;
}

static struct ibv_context *open_device(const char *name)
{
    struct ibv_device **devices = need(VERB(ibv_get_device_list)(NULL), "listing devices");
    struct ibv_device **device = devices;

    while (strcmp(VERB(ibv_get_device_name)(need(*device, "finding the device")), name) != 0)
        device++;

    struct ibv_context *context = need(VERB(ibv_open_device)(*device), "opening the device");

    VERB(ibv_free_device_list)(devices);
    return context;
}

static void connect_to_itself(struct ibv_qp *qp)
{
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    const char *chosen_gid = getenv("TEST_GID_INDEX");
    uint8_t gid_index = chosen_gid ? strtoul(chosen_gid, NULL, 10) : 1;
    struct ibv_qp_attr attributes = {
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .ah_attr = {.grh = {.sgid_index = gid_index, .hop_limit = 1},
                    .is_global = 1,
                    .port_num = PORT},
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = qp->qp_num,
        .timeout = 19,
        .retry_cnt = 6,
    };

    check(VERB(ibv_query_gid)(qp->context, PORT, gid_index, &attributes.ah_attr.grh.dgid),
          "reading the GID");
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        attributes.qp_state = state;
        check(VERB(ibv_modify_qp)(qp, &attributes, IBV_QP_STATE | masks[state]), "connecting");
    }
}

static struct ibv_wc next_completion(struct ibv_cq *cq)
{
    struct ibv_wc completion;
    int count;

    while ((count = ibv_poll_cq(cq, 1, &completion)) == 0)
        sched_yield();
    check(count != 1 || completion.status != IBV_WC_SUCCESS, "the WRITE");
    return completion;
}

/* The immediate data carries the size. When the receive completes, every byte must be there. */
static void write_with_immediate(struct ibv_qp *qp, struct ibv_send_wr request)
{
    const char *routing = getenv("NCCL_IB_ADAPTIVE_ROUTING");
    bool has_two_parts = routing && strcmp(routing, "1") == 0;
    struct ibv_send_wr last = has_two_parts ? (struct ibv_send_wr){0} : request, *refused;
    struct ibv_recv_wr *refused_receive;
    int receives = 0;

    last.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    last.imm_data = htobe32(SIZE);
    last.send_flags = IBV_SEND_SIGNALED;
    request.send_flags = 0;
    request.next = &last;
    check(ibv_post_recv(qp, &(struct ibv_recv_wr){0}, &refused_receive), "posting a receive");
    check(ibv_post_send(qp, has_two_parts ? &request : &last, &refused), "posting");
    for (int i = 0; i < 2; i++) {
        struct ibv_wc completion = next_completion(qp->send_cq);

        if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM)
            continue;
        receives++;
        check(be32toh(completion.imm_data) != SIZE ||
                  completion.byte_len != (has_two_parts ? 0 : SIZE) ||
                  memcmp(buffers[0], buffers[1], SIZE) != 0,
              "checking the receive");
    }
    check(receives != 1, "counting the receives");
}

static void write_across(struct ibv_qp *qp, const struct ibv_mr *mr, bool has_immediate)
{
    struct ibv_send_wr request = {
        .sg_list = &(struct ibv_sge){(uintptr_t)buffers[0], SIZE, mr->lkey},
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {(uintptr_t)buffers[1], mr->rkey},
    };
    struct ibv_send_wr *refused;

    for (size_t i = 0; i < SIZE; i++)
        buffers[0][i] = i % 251;
    if (has_immediate) {
        write_with_immediate(qp, request);
        return;
    }
    check(ibv_post_send(qp, &request, &refused), "posting");
    next_completion(qp->send_cq);
    check(memcmp(buffers[0], buffers[1], SIZE), "comparing the bytes");
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fprintf(stderr, "usage: %s LIBRARY DEVICE [immediate]\n", argv[0]);
        return EXIT_FAILURE;
    }
    alarm(LIFETIME_SECONDS);
    library = need(dlopen(argv[1], RTLD_NOW), "dlopen");

    const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_context *context = open_device(argv[2]);
    struct ibv_pd *pd = need(VERB(ibv_alloc_pd)(context), "making a PD");
    struct ibv_cq *cq = need(VERB(ibv_create_cq)(context, 2, NULL, NULL, 0), "making a CQ");
    struct ibv_mr *mr = need(VERB(ibv_reg_mr)(pd, buffers, sizeof(buffers), access), "registering");
    struct ibv_qp_init_attr attributes = {
        .send_cq = cq, .recv_cq = cq, .cap = {2, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = need(VERB(ibv_create_qp)(pd, &attributes), "making a QP");

    connect_to_itself(qp);
    write_across(qp, mr, argc == 4);
    check(VERB(ibv_destroy_qp)(qp) || VERB(ibv_dereg_mr)(mr) || VERB(ibv_destroy_cq)(cq) ||
              VERB(ibv_dealloc_pd)(pd) || VERB(ibv_close_device)(context),
          "cleaning up");
    return EXIT_SUCCESS;
}
