/*
 * A snapshot of the daemon's status, with every port and the tenants that the caller may see, and
 * its transfer over the control socket. The module has no state.
 */
#pragma once

#include "abi/protocol.h"

struct status {
    struct status_header header;
    struct port_status ports[LIMIT_PORTS];
    /*
     * For each port, the sum over all tenants, including those that have left. For a software port,
     * these are the engine's counts.
     */
    struct tenant_counters totals[LIMIT_PORTS];
    struct link_status links[LIMIT_DEVICES];
    struct tenant_status *tenants; /* Sorted by id, and then by port. */
    struct gate_status *gates;
    uint32_t own_tenant; /* The low 32 bits of the id of the connection's tenant, or 0. */
};

/* Allocates `tenants` and `gates` for the counts in the header. Returns 0 or -ENOMEM. */
int status_allocate(struct status *status);
void status_free(struct status *status);

/*
 * These transfer the arrays, which follow the reply that carries the header. They return 0 or a
 * negative errno. status_receive() needs the header, and allocates the arrays.
 */
int status_send(int socket, const struct status *status);
int status_receive(int socket, struct status *status);

/* Finds the tenant and port of `row`, which is from another snapshot. Returns NULL if absent. */
const struct tenant_status *status_find(const struct status *status,
                                        const struct tenant_status *row);

/* Returns NULL unless the port is a software port that has an address. */
static inline const struct link_status *status_link(const struct status *status, uint32_t port)
{
    return !status->ports[port].is_real && status->links[port].address.port ? &status->links[port]
                                                                            : NULL;
}
