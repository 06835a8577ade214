/* A device's identity, and which addresses lead to this host. */
#pragma once

#include <netinet/in.h>

#include "host/nic/link/link.h"
#include "host/nic/port/port.h"
#include "roce/cm.h"

#define ADDRESS_PORT_NUMBER 1
#define ADDRESS_HOP_LIMIT 64

/* Gives a named device its GUID and GIDs. */
void address_assign(struct device_description *device);

/* Whether a path from the port leads to one of its engine's devices. It may block. */
bool address_is_local(const struct port *port, const struct ibv_ah_attr *path);

/* Whether an IPv6 address, or a mapped IPv4 one, is this host's. It may block too. */
bool address_is_of_host(const struct in6_addr *ip);

/*
 * These take the description in one of an engine's ports. The searches try that device first, then
 * the engine's others, and return NULL if none will do. `ip` is a GID or an IPv6 address.
 */
const struct link *address_link(const struct device_description *device);
bool address_has_network(const struct device_description *device); /* It, or one of the others. */
const struct device_description *address_device_at(const struct device_description *device,
                                                   const void *ip);
const struct device_description *address_device_toward(const struct device_description *device,
                                                       const void *ip);
const struct device_description *address_device_on(const struct device_description *device,
                                                   const struct link *link);

/* The GID that stands for all the host's addresses of a family, AF_INET or AF_INET6. */
void address_choose_gid(const struct device_description *device, sa_family_t family,
                        uint8_t gid[16]);

/* The path from a connection's end, whose GID is one of the device's, to another GID. */
struct ib_uverbs_ah_attr address_path(const struct device_description *device,
                                      const struct cm_parameters *from, const uint8_t to[16]);
