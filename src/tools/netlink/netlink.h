/* Sends one netlink request to the kernel, and waits for its acknowledgement. */
#pragma once

#include <libmnl/libmnl.h>
#include <stdalign.h>

#include "base/log.h"

/* Large enough for every request of the commands, whose strings are names of bounded length. */
struct netlink_buffer {
    alignas(struct nlmsghdr) char bytes[512];
};

struct nlmsghdr *netlink_begin(struct netlink_buffer *buffer, uint16_t type);

/* Begins a request of a generic netlink family. */
struct nlmsghdr *netlink_begin_generic(struct netlink_buffer *buffer, uint16_t family,
                                       uint8_t command, uint8_t version);

/* Returns 0, or a negative errno with the kernel's own explanation if it has given any. */
int netlink_call(int bus, const struct nlmsghdr *request, struct reason *reason);

/* Returns the id of a generic netlink family, or a negative errno. */
int netlink_find_family(const char *name, struct reason *reason);
