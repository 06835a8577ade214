/*
 * The parts of `fairverbs net trace` that depend on which gateways and service nodes are active.
 * `roles` is this host's report, in the form of host/cluster/role_report.h, and may be NULL. These
 * are pure functions.
 */
#pragma once

#include "host/net/table.h"

/* Exchanges a gateway and its standby wherever the standby is active. */
void trace_roles_activate(struct intent *intent, const json_t *roles);

/* Each function below returns the text of a step. */

/* Describes the two gateways of a physical peer that has a standby. */
json_t *trace_roles_describe_standby(const struct intent_endpoint *peer, const json_t *roles);

/* Describes who sends the copies of a broadcast or multicast. `group` is NULL for IP traffic. */
json_t *trace_roles_describe_replication(const struct intent *intent,
                                         const struct intent_endpoint *from,
                                         const union ibv_gid *group, const json_t *roles);

/* Whether the intent lists a physical peer as a member of the group. */
bool trace_roles_is_member(const struct intent_endpoint *peer, const union ibv_gid *group);
