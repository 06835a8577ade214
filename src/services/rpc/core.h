/*
 * The RPC protocol, after eRPC (Kalia, Kaminsky and Andersen). The client drives it and does all
 * retransmission. The server only answers, and its one timer expires silent sessions.
 *
 *   client                          server
 *   HELLO                    ->
 *                            <-     WELCOME, with the session's number and token
 *   REQUEST, packets 0 to 7  ->
 *                            <-     CREDIT for 8 packets
 *   REQUEST, last packets    ->     the handler runs
 *                            <-     RESPONSE, packet 0 (or a CREDIT, if it answers later)
 *   PULL, packets 1 to 8     ->
 *                            <-     RESPONSE, packets 1 to 8
 *   FORGET                   ->     the response is freed
 *
 * A small call is one REQUEST and one RESPONSE.
 *
 * At most once. A session has RPC_SLOTS slots, and a call's number modulo that is its slot. For
 * each slot the server keeps the latest number and its response. It runs a later number, answers a
 * duplicate from the kept response, and drops an earlier number. If the server has lost the
 * session, calls that were already sent fail and are never sent again.
 *
 * Flow control. Each packet that is sent or pulled holds a credit until it is answered, which
 * bounds what the receive queues must hold. TIMELY sets each session's rate. transfer.c explains
 * loss recovery.
 *
 * The core does no I/O and reads no clock. Only the thread that owns the endpoint calls it, apart
 * from the pool and three functions that server.h names.
 */
#pragma once

#include "base/log.h"
#include "services/rpc/client.h"
#include "services/rpc/pool.h"
#include "services/rpc/server.h"

/* The services that the core needs apart from packets. */
struct rpc_owner {
    /* Starts a lookup of the session's server, whose result goes to session_on_lookup(). */
    void (*look_up)(struct rpc_core *core, struct fv_rpc_session *session);
    /* The session will need no more lookups. */
    void (*end_lookups)(struct rpc_core *core, struct fv_rpc_session *session);
    /* Has a worker thread call request_run(). */
    void (*delegate)(struct rpc_core *core, struct fv_rpc_request *request);
};

struct rpc_core {
    struct protocol protocol;
    struct packet_io *io;
    const struct rpc_owner *owner;
    struct fv_rpc_options options;
    struct fv_rpc_stats stats;
    struct rpc_server server;
    struct pool pool; /* The owner sets `map_chunk`. */
    struct rpc_client client;
};

/* Checks the options, and replaces zeros by defaults. Returns 0, or -EINVAL with the cause. */
int core_resolve_options(struct fv_rpc_options *options, struct reason *reason);

/*
 * `core` must be zeroed, and the options resolved. Returns 0 or -ENOMEM; call core_destroy() either
 * way.
 */
int core_init(struct rpc_core *core, const struct fv_rpc_options *options, struct packet_io *io,
              const struct rpc_owner *owner);

/* Runs no callbacks and sends nothing. The device must have finished with all zero-copy buffers. */
void core_destroy(struct rpc_core *core);

bool core_advance(struct protocol *protocol, uint64_t now_ns);

/* One packet's part of a message, in any memory. */
struct rpc_payload {
    const uint8_t *bytes;
    uint32_t size;
};

/*
 * Each sends one packet, for which there must be room. If `last_send` is not NULL, a payload in the
 * pool may be sent without a copy. It must then stay unchanged until `packet_io.completed` reaches
 * `*last_send`.
 */
void core_send(struct rpc_core *core, const struct endpoint_address *to,
               const struct rpc_header *header, struct rpc_payload payload, uint64_t *last_send);
void core_send_greeting(struct rpc_core *core, const struct endpoint_address *to,
                        const struct rpc_header *header, uint64_t incarnation, uint64_t nonce);

/* Each returns whether the packet is well formed, and counts it if not. */
bool core_read_greeting(struct rpc_core *core, const struct rpc_packet *packet,
                        struct rpc_greeting *greeting);
bool core_check_part(struct rpc_core *core, const struct rpc_packet *packet, uint32_t packet_bytes);

/* Copies the payload of a packet that core_check_part() has accepted to its place in `message`. */
void core_place_part(uint8_t *message, const struct rpc_packet *packet, uint32_t packet_bytes);

/* The payload of a full packet, between this endpoint and the greeting's sender. */
static inline uint32_t core_packet_bytes(const struct rpc_core *core,
                                         const struct rpc_greeting *greeting)
{
    return min_u64(greeting->mtu_bytes, core->io->own.mtu_bytes) - sizeof(struct rpc_header);
}
