/* An RPC incast on the simulated network: many clients send large requests to one server. */
#pragma once

#include <stdint.h>

#define RPC_INCAST_CLIENTS 50

struct rpc_incast {
    double median_ns, p99_ns; /* Of the packets' round trips. */
    double rate_bps;          /* Of the packets that reach the server. */
};

/* `flags` are those of struct fv_rpc_options. Returns 0 or a negative errno. */
int rpc_incast_run(uint32_t flags, struct rpc_incast *figures);
