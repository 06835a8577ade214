/*
 * Regions in a dma-buf. $TEST_DRM_DEVICE names a device that exports buffers, such as vgem's
 * /dev/dri/card0. Without that variable only the refusal of other descriptors is tested.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/usage.h"

#define PAGES 16
#define SIZE (PAGES * page_size())
#define IOVA UINT64_C(0x7000000000)
#define ALL_ACCESS (FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC)

/* The two DRM calls that the test needs. Their header comes only with libdrm. */
struct dumb_buffer {
    uint32_t height, width, bits_per_pixel, flags, handle, pitch;
    uint64_t size;
};

struct prime_export {
    uint32_t handle, flags;
    int32_t fd;
};

#define CREATE_DUMB_BUFFER _IOWR('d', 0xb2, struct dumb_buffer)
#define EXPORT_BUFFER _IOWR('d', 0x2d, struct prime_export)

static int dmabuf_new(int flags)
{
    const char *path = getenv("TEST_DRM_DEVICE");
    struct dumb_buffer buffer = {.height = PAGES, .width = page_size(), .bits_per_pixel = 8};

    skip_if(!path, "TEST_DRM_DEVICE is not set");

    int device = open(path ? path : "", O_RDWR);
    assert_return_code(ioctl(device, CREATE_DUMB_BUFFER, &buffer), errno);

    struct prime_export export = {.handle = buffer.handle, .flags = flags};
    assert_return_code(ioctl(device, EXPORT_BUFFER, &export), errno);
    close(device);
    return export.fd;
}

/* `bytes` is the test's own mapping of the buffer. */
static struct region register_from(struct ibv_pd *pd, int fd, uint8_t *bytes, size_t offset)
{
    struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, offset, SIZE - offset, IOVA + offset, fd, ALL_ACCESS);
    struct region region = region_adopt(mr, IOVA + offset);

    assert_int_equal((uintptr_t)mr->addr, offset);
    region.bytes = bytes + offset;
    return region;
}

static void every_operation_reaches_the_buffer(void)
{
    struct options options = default_options();

    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;

    int fd = dmabuf_new(O_RDWR);
    struct pair pair = pair_open(options);
    uint8_t *bytes = memory_map(SIZE, MAP_SHARED, fd);
    struct region whole = register_from(pair.a.pd, fd, bytes, 0);
    struct region part = register_from(pair.a.pd, fd, bytes, page_size() + 3);
    uint64_t word = 40;

    close(fd);
    expect_usable(&pair, part);
    region_make_busy(&pair, whole);
    expect_usable(&pair, whole);
    expect_delivery(&pair, IBV_WR_SEND, span_of(part, 0, 8), span_of(pair.b.buffer, 0, 8));
    memcpy(bytes, &word, sizeof(word));
    post_atomic(&pair.b, IBV_WR_ATOMIC_FETCH_AND_ADD, span_of(pair.b.buffer, 0, sizeof(word)),
                span_of(whole, 0, sizeof(word)), 2, 0);
    expect_success(&pair.b, IBV_WR_ATOMIC_FETCH_AND_ADD);
    word += 2;
    assert_memory_equal(bytes, &word, sizeof(word));
}

static void expect_refused(const struct ibv_mr *mr, int error)
{
    assert_null(mr);
    assert_int_equal(errno, error);
}

static void bad_ranges_and_access_are_refused(void)
{
    int fd = dmabuf_new(O_RDONLY);
    struct ibv_pd *pd = pd_new(device_open());

    expect_refused(ibv_reg_dmabuf_mr(pd, 1, SIZE, IOVA + 1, fd, 0), EINVAL);
    expect_refused(ibv_reg_dmabuf_mr(pd, 0, 0, IOVA, fd, 0), EINVAL);
    expect_refused(ibv_reg_dmabuf_mr(pd, 0, SIZE, IOVA + 1, fd, 0), EINVAL);
    expect_refused(ibv_reg_dmabuf_mr(pd, 0, SIZE, IOVA, fd, IBV_ACCESS_ON_DEMAND), EINVAL);
    expect_refused(ibv_reg_dmabuf_mr(pd, 0, SIZE, IOVA, fd, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    expect_refused(ibv_reg_dmabuf_mr(pd, 0, SIZE, IOVA, fd, IBV_ACCESS_LOCAL_WRITE), EACCES);
    region_adopt(ibv_reg_dmabuf_mr(pd, 0, SIZE, IOVA, fd, IBV_ACCESS_REMOTE_READ), IOVA);
}

static void other_descriptors_are_refused(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0 ||
                   access("/dev/accel", F_OK) == 0;

    expect_refused(ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, memfd_new(SIZE), FULL_ACCESS), EINVAL);
    expect_refused(ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, -1, FULL_ACCESS),
                   has_gpu ? EOPNOTSUPP : EBADF);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(every_operation_reaches_the_buffer),
        TEST(bad_ranges_and_access_are_refused),
        TEST(other_descriptors_are_refused),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
