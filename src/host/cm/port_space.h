/*
 * rdma_cm's port spaces, which are independent of the kernel's TCP and UDP ports. Each network
 * namespace has its own port spaces, and so has each endpoint of a virtual network. The caller
 * holds the manager's lock.
 */
#pragma once

#include "host/cm/id.h"

/*
 * Binds a new id to the address, or to a free port if the address has port 0. Returns 0 or a
 * negative errno.
 */
int cm_port_space_bind(struct cm_id *id, const struct cm_addr *address);

/* A listener may not share its port, even with REUSEADDR. Returns 0 or -EADDRINUSE. */
int cm_port_space_check_listener(const struct cm_id *id);

/* Does nothing if the id is not bound. */
void cm_port_space_release(struct cm_id *id);

/* Returns the service that the id's connection request asks for. */
struct cm_service cm_port_space_service_of(const struct cm_id *caller);

/*
 * These find the listener for a local id's destination, and for a request from another host. Both
 * return NULL if there is no listener.
 */
struct cm_id *cm_port_space_find_listener(const struct cm_id *caller);
struct cm_id *cm_port_space_find_service(struct cm_manager *manager, uint32_t network,
                                         const struct cm_message *request);
