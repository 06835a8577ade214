/*
 * Handles of XRC receive QPs. Such a handle is a struct soft_qp with no queues, which the verbs of
 * qp.h modify, query and destroy. Any thread may call these functions, which take process_lock().
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_qp *soft_open_qp(struct ibv_context *verbs, struct ibv_qp_open_attr *attributes);

/* The part of ibv_create_qp_ex() for IBV_QPT_XRC_RECV. */
struct ibv_qp *xrc_create_receive_qp(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init);
