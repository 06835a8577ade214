/*
 * A software device's GUID and GIDs, and which device or link serves an address. These functions
 * read only what is fixed once the NIC has been created, so they take no lock. Some ask the kernel
 * for its interfaces and may block, so the engine's thread must not call them.
 */
#pragma once

#include <netinet/in.h>

#include "host/nic/link/link.h"
#include "host/nic/port/port.h"
#include "roce/cm.h"

#define ADDRESS_PORT_NUMBER 1
#define ADDRESS_HOP_LIMIT 64

/* Gives a named device its GUID and GIDs. */
void address_assign(struct device_description *device);

/* Whether an address vector leads from the port to a device of this daemon. May block. */
bool address_is_local(const struct port *port, const struct ibv_ah_attr *path);

/* Whether an IPv6 address, or an IPv4-mapped address, belongs to this host. May block. */
bool address_is_of_host(const struct in6_addr *ip);

/*
 * In the functions below, `device` must be the description inside a `struct port`. Each search
 * tries that device first and then the daemon's other devices, and returns NULL if none matches.
 * `ip` is a GID or an IPv6 address.
 */
const struct link *address_link(const struct device_description *device);
/* Whether any of the daemon's devices has a link. */
bool address_has_network(const struct device_description *device);
/* Finds the device whose link has the address. */
const struct device_description *address_device_at(const struct device_description *device,
                                                   const void *ip);
/* Finds a device whose link may send to the address. */
const struct device_description *address_device_toward(const struct device_description *device,
                                                       const void *ip);
/* Finds a device that uses the link. */
const struct device_description *address_device_on(const struct device_description *device,
                                                   const struct link *link);

/* Gives the GID that stands for all of the host's addresses of a family, AF_INET or AF_INET6. */
void address_choose_gid(const struct device_description *device, sa_family_t family,
                        uint8_t gid[16]);

/*
 * Returns the address vector from one end of a connection, whose GID belongs to the device, to
 * another GID.
 */
struct ib_uverbs_ah_attr address_path(const struct device_description *device,
                                      const struct cm_parameters *from, const uint8_t to[16]);
