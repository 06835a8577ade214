/*
 * From "HOST:PORT" to an endpoint's card, by rdma_cm's lookup of UD services. So an address means
 * here what it does to any RDMA program, no socket is opened, and a listener remembers no caller.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "base/list.h"
#include "services/adapter/address.h"
#include "services/datagram/routes.h"

/* One address, shared by all that use it. */
struct contact {
    struct list link;
    struct list users; /* The owner's. A contact lasts while it has any. */
    union ip_address ip;
    struct endpoint_card card; /* Its incarnation is zero until a lookup has succeeded. */
    struct rdma_cm_id *lookup;
    uint64_t next_lookup_ns;
};

struct directory {
    const struct endpoint_card *own;
    struct routes *routes; /* A lookup renews those to its peer, at both ends. */
    /*
     * How a lookup ended: 0 with a new card, -ECONNREFUSED, -EHOSTUNREACH, -EPROTONOSUPPORT, or
     * -EAGAIN, which proves nothing. It must not leave the contact.
     */
    void (*on_answer)(struct directory *directory, struct contact *contact, int error);
    struct rdma_event_channel *channel;
    struct rdma_cm_id *listener;
    union ip_address source; /* Of no family if any will do. */
    struct list contacts;
};

/* On zeroed memory. Returns 0 or a negative errno; call directory_close() either way. */
int directory_open(struct directory *directory, struct reason *reason);
void directory_close(struct directory *directory);

/* Takes an address, and listens if it has a port. `listener->verbs` is then its device, if one. */
int directory_bind(struct directory *directory, const struct address *address,
                   struct reason *reason);

/* Puts `user` on the contact for `text`. Returns 0, -EINVAL or -ENOMEM. */
int directory_join(struct directory *directory, const char *text, struct list *user,
                   struct contact **found, struct reason *reason);
void directory_leave(struct contact *contact, struct list *user);

/* Looks the contact up, unless that is under way or was done a moment ago. */
void directory_ask(struct directory *directory, struct contact *contact, uint64_t now_ns);

/* Handles the channel's events. */
void directory_serve(struct directory *directory);
