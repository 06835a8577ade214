/*
 * Enforces an account's allowed and forced DSCPs and service levels on its QPs and address handles.
 * The functions are pure.
 */
#pragma once

#include <infiniband/verbs.h>

#include "abi/terms.h"
#include "base/log.h"

/* The traffic class byte holds the DSCP above the two ECN bits. */
#define DSCP_SHIFT 2

/*
 * Writes the forced DSCP and service level into a path that a program gives. Returns 0, or -EPERM
 * if the path has a value that is neither allowed nor replaced.
 */
int marking_apply(const struct terms *terms, struct ibv_ah_attr *path, struct reason *reason);

/*
 * These functions are for traffic that can no longer be refused. The first two take a mask of the
 * values in use, and return the mask that takes effect: the forced value if there is one, otherwise
 * the allowed values among those in use, and otherwise the lowest allowed value. The third does so
 * for the DSCP in one traffic class byte.
 */
uint64_t marking_clamp_dscps(const struct terms *terms, uint64_t dscps);
uint64_t marking_clamp_sls(const struct terms *terms, uint64_t sls);

uint8_t marking_clamp_traffic_class(const struct terms *terms, uint8_t traffic_class);
