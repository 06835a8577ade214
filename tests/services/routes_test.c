/* The cache of address handles, over a mock ibv_create_ah() that counts handles. */
#include <stdlib.h>

#include "services/datagram/routes.h"
#include "unit/unit.h"

static uint32_t made, alive;
static bool is_unreachable;

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah *ah = is_unreachable || !attr->is_global ? NULL : malloc(sizeof(*ah));

    if (ah) {
        *ah = (struct ibv_ah){.pd = pd, .handle = ++made};
        alive++;
    }
    return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    alive--;
    free(ah);
    return 0;
}

TEST(a_lookup_renews_a_handle_and_none_goes_while_it_may_be_read)
{
    static struct routes routes;
    struct endpoint_address host = {.gid = {1}}, other = {.gid = {2}};
    struct packet_io io = {0};

    routes_init(&routes, NULL, &(struct adapter){0}, 0);
    assert_int_equal(routes_find(&routes, &other, &io)->handle, 1);
    assert_int_equal(routes_find(&routes, &host, &io)->handle, 2);
    routes_renew(&routes, host.gid);
    assert_int_equal(routes_find(&routes, &host, &io)->handle, 3);
    assert_int_equal(routes_find(&routes, &other, &io)->handle, 1);

    routes_renew(&routes, host.gid);
    assert_int_equal(routes_find(&routes, &host, &io)->handle, 3);
    assert_int_equal(alive, 3);
    io.completed = ++io.sent;
    assert_int_equal(routes_find(&routes, &host, &io)->handle, 4);

    io.completed = ++io.sent;
    is_unreachable = true;
    routes_renew(&routes, host.gid);
    assert_int_equal(routes_find(&routes, &host, &io)->handle, 4);
    routes_destroy(&routes);
    assert_int_equal(alive, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lookup_renews_a_handle_and_none_goes_while_it_may_be_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
