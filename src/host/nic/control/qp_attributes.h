/*
 * Checks the arguments of ibv_modify_qp(): the state machine, and each attribute's range. This
 * module has no state.
 */
#pragma once

#include "abi/protocol.h"

/*
 * Each kind of XRC QP is half of an RC QP. Programs pass RC's masks, so the caller must remove
 * these attributes of the other half, as the kernel does.
 */
uint32_t qp_attributes_ignored(enum ibv_qp_type type);

/* Returns 0, -EINVAL, or -EOPNOTSUPP for a legal change that the device cannot make. */
int qp_attributes_check(enum ibv_qp_type type, enum ibv_qp_state state,
                        const struct modify_qp_request *args,
                        const struct device_description *device);

/* Copies the attributes in `mask`, other than the state. */
void qp_attributes_merge(struct ibv_qp_attr *current, const struct ibv_qp_attr *args,
                         uint32_t mask);
