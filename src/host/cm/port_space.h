/*
 * rdma_cm's addresses and port spaces, which have nothing to do with the kernel's TCP and UDP. Each
 * network namespace has its own, and so has each endpoint of a virtual network.
 */
#pragma once

#include "host/cm/id.h"

/* Gives a new id its source, with a free port if that is 0. Returns 0 or a negative errno. */
int cm_port_space_bind(struct cm_id *id, const struct cm_addr *address);

/* A listener shares its port with nobody. Returns 0 or -EADDRINUSE. */
int cm_port_space_check_listener(const struct cm_id *id);

/* Harmless if it has none. */
void cm_port_space_release(struct cm_id *id);

/* What a request from the id asks for. */
struct cm_service cm_port_space_service_of(const struct cm_id *caller);

/* Who listens at an id's destination, or for a request from another host; or NULL. */
struct cm_id *cm_port_space_find_listener(const struct cm_id *caller);
struct cm_id *cm_port_space_find_service(struct cm_manager *manager, uint32_t network,
                                         const struct cm_message *request);
