/*
 * Splits an intent into parts, and joins the parts that one host needs into that host's slice. A
 * host builds the same table from its slice as from the whole intent. These functions keep no
 * state.
 *
 * A part has the keys of an intent. It lists every host that it names, and says under "daemons"
 * which of those hosts are daemons, because only the whole intent shows that. A slice also has
 * "partial": true, so that nothing mistakes the slice for a whole intent.
 */
#pragma once

#include "host/net/intent.h"

struct intent_parts {
    json_t *common; /* What every host needs, such as the accounts. */
    /*
     * By name, the parts that some hosts need. Each has a group of networks and the group's
     * routers, except for one part that lists all hosts.
     */
    json_t *groups;
    /* By a host's address, the host's own part. Its "groups" are the names of the other parts. */
    json_t *hosts;
};

/* Returns 0 or -ENOMEM. Call slices_free_parts() in either case. */
int slices_split(const struct intent *intent, struct intent_parts *parts);
void slices_free_parts(struct intent_parts *parts);

/* Returns the slice that an array of parts makes, or NULL if memory is short. */
json_t *slice_join(const json_t *parts);

bool slice_is_partial(const json_t *document);

/* Returns a copy for a user to read, which lacks what only slice_compile() needs. */
json_t *slice_for_display(json_t *document);

/* Like intent_compile(), for a document that is either a slice or a whole intent. */
int slice_compile(json_t *document, struct intent *intent, struct reason *reason);
