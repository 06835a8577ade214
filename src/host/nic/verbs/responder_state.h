/*
 * The part of a QP that transport/responder.c works on. Only the engine's thread uses this state.
 */
#pragma once

#include "host/nic/memory/mr_lookup.h"

struct context;

struct responder {
    /*
     * The context that requests are executed in, and the handle under which that context gets their
     * completions. These are the QP's own, except on XRC, where each request names an SRQ.
     */
    struct context *context;
    uint32_t handle;
    struct mr_lookup lookup;
    uint32_t expected_psn;
    uint32_t offset;        /* The bytes of the current message that have been executed. */
    uint32_t consumed;      /* The index of the next receive WQE. */
    uint32_t writes_landed; /* Counts the WRITEs that have ended, and is published to the tenant. */
    bool has_raised_comm_est, has_raised_last_wqe;
    bool has_receive; /* Whether the members below hold a copy of the next receive WQE. */
    uint64_t wr_id;
    uint64_t capacity; /* The total length of `sges`. */
    struct ibv_sge sges[LIMIT_SGES];
};
