/*
 * A tenant overwrites its own queues while datagrams, atomics, binds and shared receives wait in
 * them. The device must keep working for other tenants, and the daemon must exit cleanly.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "fixture/traffic.h"
#include "system/scribble.h"

#define SEEDS 6
#define DEPTH 128
#define SIZE 256
/* Each request takes half a millisecond, so requests keep running during the scribbling. */
#define RATE_KBPS 4000

/* Returns a rate-limited endpoint that is connected to itself, and has a full SRQ. */
static struct endpoint slow_endpoint(enum ibv_qp_type transport)
{
    struct options options = default_options();

    options.transport = transport;
    options.queue_depth = DEPTH;
    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;

    struct endpoint endpoint = endpoint_open(options);
    struct ibv_qp_init_attr attributes = qp_init_attributes(&endpoint);
    struct ibv_sge room = span_all(endpoint.buffer).sge;
    struct ibv_recv_wr receive = {.sg_list = &room, .num_sge = 1}, *refused;

    attributes.srq =
        own(ibv_create_srq(endpoint.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}),
            destroy_srq);
    for (int i = 0; i < DEPTH; i++)
        assert_int_equal(ibv_post_srq_recv(attributes.srq, &receive, &refused), 0);
    endpoint_create_qp(&endpoint, attributes);
    endpoint_advance(&endpoint, endpoint_address(&endpoint), IBV_QPS_RTS);
    assert_int_equal(ibv_modify_qp_rate_limit(
                         endpoint.qp, &(struct ibv_qp_rate_limit_attr){.rate_limit = RATE_KBPS}),
                     0);
    return endpoint;
}

static void fill_with_datagrams(void)
{
    struct endpoint endpoint = slow_endpoint(IBV_QPT_UD);
    struct ibv_ah_attr path = connection_attributes(&endpoint, endpoint_address(&endpoint)).ah_attr;
    struct span payload = span_of(endpoint.buffer, 0, SIZE);
    struct ibv_send_wr request = work_request(1, IBV_WR_SEND, &payload, NO_SPAN);

    request.wr.ud.ah = own(ibv_create_ah(endpoint.pd, &path), destroy_address_handle);
    request.wr.ud.remote_qpn = endpoint.qp->qp_num;
    request.wr.ud.remote_qkey = QUEUE_KEY;
    for (int i = 0; i < DEPTH; i++)
        post_list(&endpoint, &request);
}

static void fill_connection(enum ibv_qp_type transport)
{
    struct endpoint endpoint = slow_endpoint(transport);
    struct region region =
        region_register(endpoint.pd, memory_new(MEMORY_SHARED, SIZE), SIZE,
                        FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND);
    struct ibv_mw *window = own(ibv_alloc_mw(endpoint.pd, IBV_MW_TYPE_1), destroy_window);
    struct span word = span_of(region, 0, sizeof(uint64_t));

    for (int i = 0; i < DEPTH / 3; i++) {
        post(&endpoint, 1, IBV_WR_SEND, span_of(endpoint.buffer, 0, (size_t)3 * SIZE), NO_SPAN);
        bind_window(
            &endpoint, window, 2,
            (struct ibv_mw_bind_info){region.mr, region.iova, SIZE, IBV_ACCESS_REMOTE_READ});
        if (transport == IBV_QPT_RC)
            post_atomic(&endpoint, IBV_WR_ATOMIC_FETCH_AND_ADD, word, word, 1, 0);
    }
}

static void fill_and_scribble(int socket, void *seed)
{
    for (int i = 0; i < 2; i++) {
        fill_connection(IBV_QPT_RC);
        fill_connection(IBV_QPT_UC);
        fill_with_datagrams();
    }

    struct shared_memory shared = shared_memory_find();
    socket_barrier(socket);
    scribble_over(&shared, *(uint64_t *)seed);
    _exit(0);
}

static void scribbles_harm_nobody_else(void)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct child child = child_start(fill_and_scribble, &seed);

        socket_barrier(child.socket);
        /* The child may crash, because it has corrupted its own library's queues. */
        assert_int_equal(waitpid(child.pid, NULL, 0), child.pid);
        close(child.socket);
    }

    struct pair pair = pair_open(default_options());
    expect_working(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {TEST(scribbles_harm_nobody_else)};

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
