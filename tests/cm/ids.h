/* Helpers for programs on the stock librdmacm. Each asserts that it succeeds, and owns its result.
 */
#pragma once

#include <errno.h>

#include <rdma/rdma_cma.h>

#include "verbs/fixture/harness.h"

#define assert_ok(call) assert_return_code(call, errno)
#define assert_fails(call, error)         \
    do {                                  \
        assert_int_equal(call, -1);       \
        assert_int_equal(errno, (error)); \
    } while (0)

#define RESOLVE_MS 2000

/* An event after it has been acknowledged. */
struct acked_event {
    struct rdma_cm_event event;
    uint8_t private_data[256];
};

/* Valid until it has been called four more times. `port` is in network order. */
struct sockaddr *address_of(const char *ip, __be16 port);
void assert_address(const struct sockaddr *address, const char *ip, __be16 port);

struct rdma_event_channel *make_channel(void);
/* With `channel` NULL the id is synchronous. Its QP, if it gets one, is destroyed with it. */
struct rdma_cm_id *make_id(struct rdma_event_channel *channel, enum rdma_port_space space);
struct rdma_cm_id *own_id(struct rdma_cm_id *id);
void make_qp(struct rdma_cm_id *id);

/* Each on a channel of its own. The listener's port is a free one. */
struct rdma_cm_id *make_listener(const char *ip, enum rdma_port_space space);
struct rdma_cm_id *make_caller(const char *ip, __be16 port, enum rdma_port_space space);

bool has_event(const struct rdma_event_channel *channel);
/* The channel's next event must be this one. The id of a request is then owned. */
struct acked_event expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
                                int status);

struct connection {
    struct rdma_cm_id *active, *passive;
};

/* Takes a caller with a route as far as ESTABLISHED, with QPs. */
struct connection establish(struct rdma_cm_id *caller, struct rdma_cm_id *listener);

/* Sends some bytes by the ids' QPs, and checks them. `ud` is NULL for a connection. */
void expect_delivery(struct rdma_cm_id *from, struct rdma_cm_id *to, struct rdma_ud_param *ud);
