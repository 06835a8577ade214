/* An RPC incast on the simulated network: many clients send large requests to one server. */
#pragma once

#include <stdint.h>

#define RPC_INCAST_CLIENTS 50

struct rpc_incast {
    double median_ns, p99_ns; /* Of the packets' round trips. */
    double rate_bps;          /* Of the packets that reach the server. */
    double delivered;         /* The fraction of packets to the server that were not dropped. */
};

/* `flags` are those of struct fv_rpc_options. Returns 0 or a negative errno. */
int rpc_incast_run(uint32_t flags, struct rpc_incast *figures);

/*
 * The same with eight clients, whose links are a hundred times as fast as the server's. The switch
 * queues 256 KiB, and drops the rest.
 */
int rpc_incast_run_bottleneck(uint32_t flags, struct rpc_incast *figures);
