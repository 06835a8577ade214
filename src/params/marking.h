/* The DSCP and service level that an account's QPs and address handles may have. */
#pragma once

#include <infiniband/verbs.h>

#include "abi/terms.h"
#include "base/log.h"

/* A traffic class is a DSCP above ECN's two bits. */
#define DSCP_SHIFT 2

/*
 * Puts what is forced into a path that a program gives. Returns 0, or -EPERM if it has a value that
 * is neither allowed nor replaced.
 */
int marking_apply(const struct terms *terms, struct ibv_ah_attr *path, struct reason *reason);

/*
 * For traffic that cannot be refused any more. Each takes a mask of the values in use, and gives
 * those that count: the one that is forced, those that are allowed, or else the lowest allowed.
 */
uint64_t marking_bend_dscps(const struct terms *terms, uint64_t dscps);
uint64_t marking_bend_sls(const struct terms *terms, uint64_t sls);

uint8_t marking_bend_traffic_class(const struct terms *terms, uint8_t traffic_class);
