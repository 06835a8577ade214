/*
 * Answers NETLINK_RDMA's device requests, which the kernel calls nldev, for software devices. Each
 * answer opens a connection to the daemon. Any thread may call these functions.
 */
#pragma once

#include "tenant/preload/netlink_answer.h"

/*
 * Adds the software devices' messages for `request`, whose length the caller has checked. Returns
 * whether the kernel must still get the request, because it concerns real devices too, or only
 * them. That is never so without `has_kernel`.
 */
bool nldev_answer(struct netlink_answer *answer, const struct nlmsghdr *request, bool has_kernel);
