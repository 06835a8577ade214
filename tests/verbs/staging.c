/* An inaccessible page in staged memory fails exactly the request that touches the page. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fixture/traffic.h"

#define REQUESTS 12
#define FAILING 7
#define PIECE_SIZE 24

static struct span piece(struct region region, size_t index)
{
    return span_of(region, index * page_size() + index, PIECE_SIZE);
}

static struct region pages_new(struct ibv_pd *pd)
{
    size_t size = REQUESTS * page_size();
    uint8_t *bytes = memory_map(size, MAP_SHARED | MAP_ANONYMOUS, -1);

    memset(bytes, GUARD_BYTE, size);
    return region_register(pd, bytes, size, FULL_ACCESS);
}

/* The requests are posted as one list, so that their staged copies are made in one batch. */
static void write_through_a_hole(bool is_in_source, enum ibv_wc_status status)
{
    struct pair pair = pair_open(default_options());
    struct region from = pages_new(pair.a.pd), to = pages_new(pair.b.pd);
    struct ibv_send_wr requests[REQUESTS];
    struct span sources[REQUESTS];

    for (size_t i = 0; i < REQUESTS; i++) {
        sources[i] = piece(from, i);
        span_fill(sources[i], i);
        requests[i] = work_request(i, IBV_WR_RDMA_WRITE, &sources[i], piece(to, i));
    }
    link_requests(requests, REQUESTS);

    uint8_t *hole = (is_in_source ? from : to).bytes + FAILING * page_size();
    assert_return_code(mprotect(hole, page_size(), PROT_NONE), errno);
    post_list(&pair.a, requests);
    for (size_t i = 0; i < FAILING; i++) {
        expect_success(&pair.a, i);
        expect_span(piece(to, i), i);
    }
    expect_completion(&pair.a, FAILING, status);
    for (size_t i = FAILING + 1; i < REQUESTS; i++) {
        expect_completion(&pair.a, i, IBV_WC_WR_FLUSH_ERR);
        expect_bytes(piece(to, i).bytes, PIECE_SIZE, GUARD_BYTE);
    }
}

static void hole_in_a_source_stops_a_list_there(void)
{
    write_through_a_hole(true, IBV_WC_LOC_PROT_ERR);
}

static void hole_in_a_destination_stops_a_list_there(void)
{
    write_through_a_hole(false, IBV_WC_REM_ACCESS_ERR);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(hole_in_a_source_stops_a_list_there),
        TEST(hole_in_a_destination_stops_a_list_there),
    };

    setenv("FAIRVERBS_MOVE_PAGES", "off", 1);
    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
