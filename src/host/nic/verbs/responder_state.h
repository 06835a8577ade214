/* The part of a QP that transport/responder.c works on. Only the engine's thread uses this state.
 */
#pragma once

#include "host/nic/memory/mr_lookup.h"

struct responder {
    struct mr_lookup lookup;
    uint32_t expected_psn;
    uint32_t offset;   /* Into the message that is under way. */
    uint32_t consumed; /* The index of the next receive. */
    uint32_t writes_landed;
    bool has_raised_comm_est, has_raised_last_wqe;
    bool has_receive; /* Whether the rest holds a checked copy of that receive. */
    uint64_t wr_id;
    uint64_t capacity;
    struct ibv_sge sges[LIMIT_SGES];
};
