/*
 * The protocol, after eRPC (Kalia, Kaminsky and Andersen), with no I/O and no clock. The client
 * drives it, and has all the timers but one; the server only ever answers.
 */
#pragma once

#include "base/log.h"
#include "services/rpc/client.h"
#include "services/rpc/pool.h"
#include "services/rpc/server.h"

/* What the core asks of the world, beside packets. */
struct rpc_owner {
    /* Look the session's server up, and tell session_learn(). */
    void (*look_up)(struct rpc_core *core, struct fv_rpc_session *session);
    /* The session will need no more of that. */
    void (*part)(struct rpc_core *core, struct fv_rpc_session *session);
    /* Have another thread call request_run(). */
    void (*delegate)(struct rpc_core *core, struct fv_rpc_request *request);
};

struct rpc_core {
    struct protocol protocol;
    struct carrier *carrier;
    const struct rpc_owner *owner;
    struct fv_rpc_options options;
    struct fv_rpc_stats stats;
    struct rpc_server server;
    struct pool pool; /* The owner sets `provide`. */
    struct rpc_client client;
};

/* Checks the numbers, and puts defaults in place of zeros. Returns 0, or -EINVAL with the cause. */
int core_settle_options(struct fv_rpc_options *options, struct reason *reason);

/* On zeroed memory, with settled options. Returns 0 or -ENOMEM; call core_destroy() either way. */
int core_init(struct rpc_core *core, const struct fv_rpc_options *options, struct carrier *carrier,
              const struct rpc_owner *owner);

/* Tells nobody. The carrier must have finished with its loans. */
void core_destroy(struct rpc_core *core);

bool core_advance(struct protocol *protocol, uint64_t now_ns);

/* A part of a message, from anywhere. */
struct rpc_payload {
    const uint8_t *bytes;
    uint32_t size;
};

/*
 * Each needs room in the carrier. With a `ticket`, bytes of the pool's may be lent to the device,
 * and it then says until when.
 */
void core_send(struct rpc_core *core, const struct endpoint_place *to,
               const struct rpc_header *header, struct rpc_payload payload, uint64_t *ticket);
void core_send_greeting(struct rpc_core *core, const struct endpoint_place *to,
                        const struct rpc_header *header, uint64_t incarnation, uint64_t nonce);

/* Each returns whether the packet is well formed, and counts it if not. */
bool core_read_greeting(struct rpc_core *core, const struct rpc_packet *packet,
                        struct rpc_greeting *greeting);
bool core_check_part(struct rpc_core *core, const struct rpc_packet *packet, uint32_t packet_bytes);

/* The payload of a full packet, to and from that peer. */
static inline uint32_t core_packet_bytes(const struct rpc_core *core,
                                         const struct rpc_greeting *greeting)
{
    return min_u64(greeting->mtu_bytes, core->carrier->own.mtu_bytes) - sizeof(struct rpc_header);
}
