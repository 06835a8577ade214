/*
 * Helpers for test programs that use the system's librdmacm. Each helper asserts that it succeeds.
 * The calling thread owns the objects that a helper creates; see own().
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

/* A copy of an event and its private data, which stays valid after the acknowledgement. */
struct acked_event {
    struct rdma_cm_event event;
    uint8_t private_data[256];
};

/* The result is valid until the calling thread's fourth later call. `port` is in network order. */
struct sockaddr *address_of(const char *ip, __be16 port);
void assert_address(const struct sockaddr *address, const char *ip, __be16 port);

struct rdma_event_channel *make_channel(void);
/* If `channel` is NULL, the id is synchronous. Destroying the id also destroys its QP. */
struct rdma_cm_id *make_id(struct rdma_event_channel *channel, enum rdma_port_space space);
struct rdma_cm_id *own_id(struct rdma_cm_id *id);
void make_qp(struct rdma_cm_id *id);

/*
 * Each of these ids gets its own channel. The listener binds to a free port, and the caller has
 * resolved its route.
 */
struct rdma_cm_id *make_listener(const char *ip, enum rdma_port_space space);
struct rdma_cm_id *make_caller(const char *ip, __be16 port, enum rdma_port_space space);

bool has_event(const struct rdma_event_channel *channel);
/*
 * Asserts the type and the status of the channel's next event. For a connection request, the
 * calling thread becomes the owner of the new id.
 */
struct acked_event expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
                                int status);

struct connection {
    struct rdma_cm_id *active, *passive;
};

/* Connects a result of make_caller() to the listener, with a QP at each end. */
struct connection establish(struct rdma_cm_id *caller, struct rdma_cm_id *listener);

/* Sends a message between the ids' QPs, and checks it. `ud` is NULL for a connection. */
void expect_delivery(struct rdma_cm_id *from, struct rdma_cm_id *to, struct rdma_ud_param *ud);
