/*
 * rdma_cm's addresses and port spaces, which have nothing to do with the kernel's TCP and UDP. Each
 * network namespace has its own, and so has each endpoint of a virtual network.
 */
#pragma once

#include "host/cm/id.h"

/* Gives a new id its source, with a free port if that is 0. Returns 0 or a negative errno. */
int cm_ports_bind(struct cm_id *id, const struct cm_address *address);

/* A listener shares its port with nobody. Returns 0 or -EADDRINUSE. */
int cm_ports_check_listener(const struct cm_id *id);

/* Harmless if it has none. */
void cm_ports_release(struct cm_id *id);

/* What a request from the id asks for. */
struct cm_service cm_ports_name_service(const struct cm_id *caller);

/* Who listens at an id's destination, or for a request from another host; or NULL. */
struct cm_id *cm_ports_find_listener(const struct cm_id *caller);
struct cm_id *cm_ports_find_service(struct cm_exchange *exchange, uint32_t network,
                                    const struct cm_message *request);
