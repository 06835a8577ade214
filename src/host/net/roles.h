/*
 * Compiles the parts of the intent that give a host work for other hosts: gateways with their
 * standbys and multicast groups, and service nodes. These functions keep no state, and are private
 * to this folder. Each returns 0, or -EINVAL after setting the field's `reason`.
 */
#pragma once

#include "host/net/field.h"
#include "host/net/intent.h"

/* Reads the document's "service_nodes". The hosts must have been compiled. */
int roles_read_service_nodes(struct intent *intent, const struct json_field *root);

/* Reads "kernel_hosts" and "kernel_vxlan_port". The hosts must have been compiled. */
int roles_read_kernel_hosts(struct intent *intent, const struct json_field *root);

/* Reads a network's "replication". The network's endpoints must have been compiled. */
int roles_read_replication(const struct intent *intent, const struct json_field *field,
                           struct intent_network *network);

/* Reads an object's "gateway", and its optional "standby". Both hosts become daemons. */
int roles_read_gateways(struct intent *intent, const struct json_field *field,
                        const struct intent_host **gateway, const struct intent_host **standby);

/* Checks an endpoint's "groups". The endpoint's address must have been compiled. */
int roles_read_groups(const struct json_field *field, struct intent_endpoint *endpoint);
