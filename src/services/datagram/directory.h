/*
 * Resolves "HOST:PORT" to an endpoint_info, with rdma_cm's lookup of UD services (SIDR). So an
 * address means what it means to any RDMA program, no socket is needed, and a listener keeps no
 * state for those who look it up. Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "base/list.h"
#include "services/adapter/address.h"
#include "services/datagram/routes.h"

/* One remote address, shared by all the sessions or peers that use it. */
struct directory_entry {
    struct list link;
    struct list users; /* The entry is freed when its last user leaves. */
    union ip_address ip;
    struct endpoint_info info; /* Its incarnation is zero until a lookup has succeeded. */
    struct rdma_cm_id *lookup; /* The lookup in progress, or NULL. */
    uint64_t next_lookup_ns;
};

struct directory {
    const struct endpoint_info *own;
    struct routes *routes; /* Both ends renew their address handles for each other on a lookup. */
    /*
     * Reports the end of a lookup: 0 with fresh `info`, -ECONNREFUSED, -EHOSTUNREACH,
     * -EPROTONOSUPPORT, or -EAGAIN if the lookup was inconclusive. The callback must not call
     * directory_leave() on the entry.
     */
    void (*on_result)(struct directory *directory, struct directory_entry *entry, int error);
    struct rdma_event_channel *channel;
    struct rdma_cm_id *listener;
    union ip_address source; /* The source address for lookups. AF_UNSPEC lets rdma_cm choose. */
    struct list entries;
};

/* `directory` must be zeroed. Returns 0 or a negative errno; call directory_close() either way. */
int directory_open(struct directory *directory, struct reason *reason);
void directory_close(struct directory *directory);

/*
 * Binds to an address, and listens if it has a port. If the address belongs to one device,
 * `listener->verbs` is then that device.
 */
int directory_bind(struct directory *directory, const struct address *address,
                   struct reason *reason);

/*
 * Finds or creates the entry for the address `text`, and links `user` into it. Returns 0, -EINVAL
 * or -ENOMEM.
 */
int directory_join(struct directory *directory, const char *text, struct list *user,
                   struct directory_entry **found, struct reason *reason);
void directory_leave(struct directory_entry *entry, struct list *user);

/* Starts a lookup, unless one is in progress or was started a moment ago. */
void directory_look_up(struct directory *directory, struct directory_entry *entry, uint64_t now_ns);

/* Handles the channel's events. */
void directory_serve(struct directory *directory);
