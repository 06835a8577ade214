/* One reading of a daemon: every port, and the tenants that the caller may see. */
#pragma once

#include "abi/protocol.h"

struct status {
    struct status_header header;
    struct port_status ports[LIMIT_PORTS];
    /* For all tenants that there ever were. On a software port, as the engine has counted. */
    struct tenant_counters totals[LIMIT_PORTS];
    struct link_status links[LIMIT_DEVICES];
    struct tenant_status *tenants; /* In the order of their ids, then of their ports. */
    struct gate_status *gates;
    uint32_t own_tenant; /* The low half of the id of the one that the connection joined, or 0. */
};

/* Makes room for as many tenants and gates as the header says. Returns 0 or -ENOMEM. */
int status_allocate(struct status *status);
void status_free(struct status *status);

/* What follows the reply that carries the header. Each returns 0 or a negative errno. */
int status_send(int socket, const struct status *status);
int status_receive(int socket, struct status *status);

/* The row of the same tenant and port as `row`, which is from another reading; or NULL. */
const struct tenant_status *status_find(const struct status *status,
                                        const struct tenant_status *row);

/* NULL unless the port is a software one with an address. */
static inline const struct link_status *status_link(const struct status *status, uint32_t port)
{
    return !status->ports[port].is_real && status->links[port].address.port ? &status->links[port]
                                                                            : NULL;
}
