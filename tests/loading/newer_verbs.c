/*
 * The verbs of rdma-core 45 to 65. The build's libibverbs may lack them, so they are weak, and are
 * bound when the program starts.
 */
#include <errno.h>

#include "tenant/shim/newer_verbs.h"
#include "verbs/fixture/traffic.h"

#pragma weak ibv_alloc_buf
#pragma weak ibv_free_buf
#pragma weak ibv_reg_buf_mr
#pragma weak ibv_export_buf_dmabuf_fd
#pragma weak ibv_reg_mr_ex
#pragma weak ibv_alloc_dmah
#pragma weak ibv_create_comp_cntr
#pragma weak ibv_qp_attach_comp_cntr
#pragma weak _ibv_query_comp_cntr_caps

#define BUFFER_BYTES (64 * KIB)
/* The account's max-registered in policy-lib.sh. */
#define QUOTA_BYTES (4 * MIB)

#define expect_no_object(call, error)   \
    do {                                \
        errno = 0;                      \
        assert_null(call);              \
        assert_int_equal(errno, error); \
    } while (0)

struct buffer {
    struct ibv_buf *handle;
    uint8_t *bytes;
};

static int free_buf(void *handle)
{
    ibv_free_buf(handle);
    return 0;
}

static struct buffer buffer_new(struct ibv_pd *pd, size_t size)
{
    struct buffer buffer;

    buffer.bytes = ibv_alloc_buf(pd, size, &buffer.handle);
    assert_non_null(buffer.bytes);
    own(buffer.handle, free_buf);
    return buffer;
}

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct mr_request request)
{
    return ibv_reg_mr_ex(pd, (struct ibv_mr_init_attr *)&request);
}

static void allocated_buffer_carries_data(void)
{
    struct pair pair = pair_open(default_options());
    struct buffer buffer = buffer_new(pair.a.pd, BUFFER_BYTES);
    uint8_t *start = buffer.bytes + 100;
    struct ibv_mr *mr =
        ibv_reg_buf_mr(pair.a.pd, buffer.handle, start, BUFFER_BYTES - 100, FULL_ACCESS);

    assert_int_equal((uintptr_t)buffer.bytes % page_size(), 0);
    expect_usable(&pair, region_adopt(mr, (uintptr_t)start));
    assert_int_equal(ibv_export_buf_dmabuf_fd(buffer.handle), -1);
    assert_int_equal(errno, ENODATA);
}

static void region_must_lie_in_its_buffer_and_pd(void)
{
    struct ibv_pd *pd = pd_new(device_open()), *other = pd_new(pd->context);
    struct buffer buffer = buffer_new(pd, BUFFER_BYTES);

    expect_no_object(ibv_reg_buf_mr(pd, buffer.handle, buffer.bytes - 1, 2, 0), EINVAL);
    expect_no_object(ibv_reg_buf_mr(pd, buffer.handle, buffer.bytes + 1, BUFFER_BYTES, 0), EINVAL);
    expect_no_object(ibv_reg_buf_mr(other, buffer.handle, buffer.bytes, 1, 0), EINVAL);
}

static void extended_registration_honours_its_mask(void)
{
    struct pair pair = pair_open(default_options());
    struct mr_request request = {.length = BUFFER_BYTES,
                                 .access = FULL_ACCESS,
                                 .mask = MR_REQUEST_ADDR,
                                 .iova = 0x7000000,
                                 .addr = memory_new(MEMORY_ALIGNED, BUFFER_BYTES)};

    expect_usable(&pair, region_adopt(reg_mr_ex(pair.a.pd, request), (uintptr_t)request.addr));
    request.mask |= MR_REQUEST_IOVA;
    expect_usable(&pair, region_adopt(reg_mr_ex(pair.a.pd, request), request.iova));
    request.mask = MR_REQUEST_IOVA;
    expect_no_object(reg_mr_ex(pair.a.pd, request), EINVAL);
    request.mask = MR_REQUEST_ADDR | MR_REQUEST_FD | MR_REQUEST_FD_OFFSET;
    expect_no_object(reg_mr_ex(pair.a.pd, request), EINVAL);
}

static void software_device_refuses_the_rest(void)
{
    struct pair pair = pair_open(default_options());
    uint64_t words[2] = {0}, caps[2] = {1, 1};

    skip_if(strncmp(pair.a.context->device->name, "fv", 2) != 0, "a real device may have them");
    expect_no_object(ibv_alloc_dmah(pair.a.context, (void *)words), EOPNOTSUPP);
    expect_no_object(ibv_create_comp_cntr(pair.a.context, (void *)words), EOPNOTSUPP);
    assert_int_equal(ibv_qp_attach_comp_cntr(pair.a.qp, NULL, (void *)words), EOPNOTSUPP);
    assert_int_equal(_ibv_query_comp_cntr_caps(pair.a.context, (void *)caps, sizeof(caps)),
                     EOPNOTSUPP);
    assert_memory_equal(caps, words, sizeof(caps));
    expect_working(&pair);
}

/* A region that was charged twice would not fit, and one that was never charged would leave room.
 */
static void quota_counts_each_region_once(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    struct buffer buffer = buffer_new(pd, QUOTA_BYTES);
    struct mr_request request = {
        .length = QUOTA_BYTES, .mask = MR_REQUEST_ADDR, .addr = buffer.bytes};

    for (int round = 0; round < 4; round++) {
        struct ibv_mr *mr = round % 2
                                ? reg_mr_ex(pd, request)
                                : ibv_reg_buf_mr(pd, buffer.handle, buffer.bytes, QUOTA_BYTES, 0);

        assert_non_null(mr);
        expect_no_object(ibv_reg_mr(pd, buffer.bytes, 1, 0), ENOMEM);
        assert_int_equal(ibv_dereg_mr(mr), 0);
    }
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(allocated_buffer_carries_data),          TEST(region_must_lie_in_its_buffer_and_pd),
        TEST(extended_registration_honours_its_mask), TEST(software_device_refuses_the_rest),
        TEST(quota_counts_each_region_once),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
