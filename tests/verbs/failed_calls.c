/* A call that fails gives the kernel's error, and leaves its object and its outputs as they were.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "fixture/traffic.h"

#define GARBLE 0xdeadbeef
#define UNTOUCHED 0x5a

/* Asserts that `call` gives ENOENT while the object's public handle is wrong. */
#define EXPECT_NO_ENTRY(object, call)   \
    do {                                \
        (object)->handle ^= GARBLE;     \
        assert_int_equal(call, ENOENT); \
        (object)->handle ^= GARBLE;     \
    } while (0)

static int error_of(const void *created)
{
    return created ? 0 : errno;
}

static void expect_untouched_output(const void *output, size_t size)
{
    for (size_t i = 0; i < size; i++)
        assert_int_equal(((const uint8_t *)output)[i], UNTOUCHED);
}

static struct ibv_srq_init_attr small_srq(void)
{
    return (struct ibv_srq_init_attr){.attr = {.max_wr = 4, .max_sge = 1}};
}

static void object_with_a_wrong_handle_is_not_destroyed(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_srq_init_attr init = small_srq();
    struct ibv_pd *pd = pd_new(pair.a.context);
    struct ibv_cq *cq = cq_new(&pair.a, NULL);
    struct ibv_srq *srq = own(ibv_create_srq(pd, &init), destroy_srq);
    struct ibv_mw *window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_1), destroy_window);

    EXPECT_NO_ENTRY(pd, ibv_dealloc_pd(pd));
    EXPECT_NO_ENTRY(cq, ibv_destroy_cq(cq));
    EXPECT_NO_ENTRY(srq, ibv_destroy_srq(srq));
    EXPECT_NO_ENTRY(window, ibv_dealloc_mw(window));
    EXPECT_NO_ENTRY(pair.a.buffer.mr, ibv_dereg_mr(pair.a.buffer.mr));
    EXPECT_NO_ENTRY(pair.a.qp, ibv_destroy_qp(pair.a.qp));
    expect_working(&pair);
}

static void object_with_a_wrong_handle_is_not_used(void)
{
    struct pair pair = pair_open(default_options());
    const struct endpoint *a = &pair.a;
    struct ibv_qp_init_attr qp_init = qp_init_attributes(a);
    struct ibv_srq_init_attr srq_init = small_srq();

    EXPECT_NO_ENTRY(a->pd, error_of(ibv_reg_mr(a->pd, a->buffer.bytes, 1, 0)));
    EXPECT_NO_ENTRY(a->pd, error_of(ibv_alloc_mw(a->pd, IBV_MW_TYPE_1)));
    EXPECT_NO_ENTRY(a->pd, error_of(ibv_create_srq(a->pd, &srq_init)));
    EXPECT_NO_ENTRY(a->pd, error_of(ibv_create_qp(a->pd, &qp_init)));
    EXPECT_NO_ENTRY(a->cq, error_of(ibv_create_qp(a->pd, &qp_init)));
    qp_init.send_cq = cq_new(a, NULL);
    EXPECT_NO_ENTRY(qp_init.send_cq, error_of(ibv_create_qp(a->pd, &qp_init)));
    EXPECT_NO_ENTRY(a->qp, qp_modify(a->qp, IBV_QPS_ERR, (struct ibv_qp_attr){0}, IBV_QP_STATE));
    expect_working(&pair);
}

/* A provider's data path does not enter the kernel, and so has no use for the handles. */
static void data_path_ignores_the_public_handles(void)
{
    struct pair pair = pair_open(default_options());
    uint32_t *handles[] = {&pair.a.qp->handle, &pair.a.cq->handle, &pair.a.pd->handle,
                           &pair.b.qp->handle, &pair.b.cq->handle, &pair.b.pd->handle};

    for (size_t i = 0; i < ARRAY_SIZE(handles); i++)
        *handles[i] ^= GARBLE;
    expect_working(&pair);
    for (size_t i = 0; i < ARRAY_SIZE(handles); i++)
        *handles[i] ^= GARBLE;
    expect_working(&pair);
}

static void failed_qp_query_leaves_its_outputs(void)
{
    struct endpoint endpoint = endpoint_open(default_options());
    struct {
        struct ibv_qp_attr current;
        struct ibv_qp_init_attr init;
    } out;

    memset(&out, UNTOUCHED, sizeof(out));
    EXPECT_NO_ENTRY(endpoint.qp, ibv_query_qp(endpoint.qp, &out.current, IBV_QP_STATE, &out.init));
    expect_untouched_output(&out, sizeof(out));
}

static void failed_waits_leave_their_outputs(void)
{
    struct options options = default_options();
    struct {
        struct ibv_cq *cq;
        void *cq_context;
        struct ibv_async_event event;
    } out;

    options.with_channel = true;

    struct endpoint endpoint = endpoint_open(options);
    memset(&out, UNTOUCHED, sizeof(out));
    assert_return_code(fcntl(endpoint.channel->fd, F_SETFL, O_NONBLOCK), errno);
    assert_return_code(fcntl(endpoint.context->async_fd, F_SETFL, O_NONBLOCK), errno);
    assert_int_equal(ibv_get_cq_event(endpoint.channel, &out.cq, &out.cq_context), -1);
    assert_int_equal(errno, EAGAIN);
    assert_int_equal(ibv_get_async_event(endpoint.context, &out.event), -1);
    assert_int_equal(errno, EAGAIN);
    expect_untouched_output(&out, sizeof(out));
}

static void failed_port_queries_leave_their_outputs(void)
{
    struct ibv_context *context = device_open();
    struct {
        union ibv_gid gid;
        struct ibv_gid_entry entry;
        __be16 pkey;
    } out;

    memset(&out, UNTOUCHED, sizeof(out));
    assert_int_not_equal(ibv_query_gid(context, PORT + 1, 0, &out.gid), 0);
    assert_int_not_equal(ibv_query_gid_ex(context, PORT + 1, 0, &out.entry, 0), 0);
    assert_true(ibv_query_gid_table(context, &out.entry, 1, 0) < 0);
    assert_int_not_equal(ibv_query_pkey(context, PORT + 1, 0, &out.pkey), 0);
    expect_untouched_output(&out, sizeof(out));
}

static void failed_creation_leaves_the_capacity_that_was_asked_for(void)
{
    struct endpoint endpoint = endpoint_open(default_options());
    struct ibv_qp_init_attr init = qp_init_attributes(&endpoint);
    struct ibv_srq_init_attr srq_init = {.attr = {.max_wr = 3}};

    init.cap = (struct ibv_qp_cap){.max_send_wr = 3, .max_recv_wr = 3};

    struct ibv_qp_cap asked = init.cap;
    EXPECT_NO_ENTRY(endpoint.pd, error_of(ibv_create_qp(endpoint.pd, &init)));
    assert_memory_equal(&init.cap, &asked, sizeof(asked));
    EXPECT_NO_ENTRY(endpoint.pd, error_of(ibv_create_srq(endpoint.pd, &srq_init)));
    assert_int_equal(srq_init.attr.max_wr, 3);
    assert_int_equal(srq_init.attr.max_sge, 0);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(object_with_a_wrong_handle_is_not_destroyed),
        TEST(object_with_a_wrong_handle_is_not_used),
        TEST(data_path_ignores_the_public_handles),
        TEST(failed_qp_query_leaves_its_outputs),
        TEST(failed_waits_leave_their_outputs),
        TEST(failed_port_queries_leave_their_outputs),
        TEST(failed_creation_leaves_the_capacity_that_was_asked_for),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
