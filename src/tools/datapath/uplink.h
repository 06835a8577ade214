/*
 * Source NAT for the uplinks of logical routers. Each uplink has a network namespace of its own, so
 * tenants with the same addresses share nothing, and the host's routes and firewall stay untouched:
 *
 *     daemon -- relay -- tap "inside" -- masquerade -- macvlan "outside" -- physical interface
 *
 * A standby has the namespace and the relay too, but gets the macvlan only when it takes over.
 */
#pragma once

#include "base/list.h"
#include "base/log.h"
#include "tools/common/json_fields.h"

struct uplinks {
    struct list all;
    struct reason problem; /* Why an uplink does not work, or empty. */
};

void uplinks_init(struct uplinks *uplinks);

/*
 * Makes the uplinks match a plan's "nat", which may be NULL. An uplink that fails carries nothing,
 * and does not affect the others. Call this regularly too: it follows the host's addresses, repairs
 * what has disappeared, and tries again what has failed.
 */
void uplinks_apply(struct uplinks *uplinks, const json_t *nat);
