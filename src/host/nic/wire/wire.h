/*
 * A wire is the state of a QP that can reach other hosts. The QP uses the same requester and
 * responder as on loopback. wire_requester.h and wire_responder.h convert between their requests
 * and RoCEv2 packets, in the QP's own turns. This module has the state, and the sending that both
 * roles share.
 *
 * A session thread opens and closes a wire. While a QP has the wire, only the engine's thread uses
 * the wire.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/link/path.h"
#include "host/nic/verbs/qp.h"
#include "roce/receiver.h"
#include "roce/sender.h"

/* The sending state of the requester or of the responder. */
struct tx_state {
    struct waiter waiter; /* In the queue of the remote host's window, or of the path's socket. */
    bool is_blocked;      /* Sending was blocked in this turn, so the waiter stays queued. */
    struct timer pause_timer; /* Wakes the QP when it should try again. */
    /*
     * The start of a payload whose remainder is still being fetched. The outbox cannot keep it
     * between turns.
     */
    uint32_t partial_bytes;
    uint8_t partial_payload[PACKET_MAX_PAYLOAD];
};

struct wire_requester {
    struct sender sender;          /* The PSN state machine. */
    struct timer retransmit_timer; /* Wakes the QP for the sender's next deadline. */
    uint32_t charged_bytes;        /* The QP's part of the remote host's `in_flight_bytes`. */

    /* The burst that is being sent. */
    uint32_t allowance_bytes; /* What the window still allows. */
    uint32_t burst_bytes;     /* What has been sent. */
    bool burst_repeats;       /* The burst includes a retransmission. */

    /*
     * The oldest unacknowledged request, which is at the requester's `acked`: its first PSN, and a
     * copy of its WQE.
     */
    uint32_t oldest_psn;
    bool has_oldest;
    struct send_work oldest;
    uint32_t placed; /* The bytes of the first packet in `rx_responses` that have been placed. */

    struct tx_state tx;
};

struct wire_responder {
    struct receiver receiver; /* The PSN state machine. */
    struct dma_queue dma;     /* The tags are derived from PSNs. */

    /* The progress of the first packet in `rx_requests`. */
    enum arrival arrival; /* Whether its PSN is expected, a duplicate, or out of sequence. */
    uint32_t progress;    /* The bytes placed or, for a READ, sent. */
    uint32_t fetched;     /* The bytes of a READ's source for which fetches have started. */
    bool is_checked;      /* A READ has passed the responder's checks. */
    struct atomic_state atomic;

    uint8_t nak_syndrome; /* The syndrome of the error that failed the QP, or zero. */
    uint32_t nak_psn;
    bool has_sent_final_ack;

    struct tx_state tx;
};

struct wire {
    struct qp *qp;
    struct link *link;
    struct path *path;
    struct address_vector av; /* The destination of a connected QP. */
    union ibv_gid host;       /* The host that `path` leads to. Zero for UD. */
    uint32_t prefix_bytes;    /* The size of the tunnel headers before each packet. */
    bool is_unreachable;      /* The link may not send to `av`, so packets are dropped. */
    bool is_through_gateway;  /* The peer is physical, and any of its gateways may relay for it. */
    bool requester_first;     /* Alternates each turn, so that neither role starves the other. */
    uint64_t next_cnp_ns;     /* The QP sends no CNP before this time. */
    /* Received packets that wait for the QP's turn. Responses include ACKs, NAKs and CNPs. */
    struct list rx_requests, rx_responses;
    struct wire_requester requester;
    struct wire_responder responder;
};

/* Puts a wire in its initial state. */
void wire_init(struct wire *wire, struct qp *qp, struct path *path, union ibv_gid host);

/* The QP's port must have a link. `peer` is NULL for UD. Returns 0 or a negative errno. */
int wire_open(struct qp *qp, const union ibv_gid *peer, struct wire **opened);

/* The wire's QP must have been stopped. Takes NULL. */
void wire_close(struct wire *wire);

/*
 * Returns the address for which a wire to `peer` is opened. For a physical peer that is the peer's
 * own address, so the wire outlasts a change of gateway.
 */
static inline const union ibv_gid *wire_far_end(const struct net_location *peer)
{
    return peer->is_physical ? &peer->address : &peer->host;
}

/* Only the engine's thread calls the functions below. */

/*
 * Sets the address vector of a connected QP in a virtual network. The wire must have been opened
 * for wire_far_end(peer).
 */
void wire_set_tunnel(struct qp *qp, const struct net_location *peer);

/*
 * For an XRC receive QP whose context has just changed: moves the wire and its queued packets to
 * the new tenant, whose path to the same host is `*path`. Leaves the old path in `*path`.
 */
void wire_change_tenant(struct qp *qp, struct path **path);

/* Returns where the next packet's payload goes in the outbox. */
static inline uint8_t *wire_payload(const struct qp *qp, const struct packet *packet)
{
    return outbox_payload(&qp->wire->link->outbox, qp->wire->prefix_bytes, packet);
}

/* Copies part of a payload, with the contract of source_copy(). */
typedef enum verdict wire_payload_source(struct qp *qp, uint32_t offset, uint8_t *to,
                                         uint32_t *size);

/*
 * Copies a packet's payload, which starts at `offset` in its message, into the outbox. After
 * VERDICT_BLOCKED, call this again for the same packet.
 */
enum verdict wire_gather(struct qp *qp, struct tx_state *tx, const struct packet *packet,
                         uint32_t offset, wire_payload_source *source);

/*
 * Each function adds a packet to the outbox, for the connected peer or for `av`. The payload must
 * be in place.
 */
void wire_emit(struct qp *qp, struct packet *packet);
void wire_emit_to(struct qp *qp, const struct address_vector *av, const struct packet *packet);

/*
 * Each function returns whether a packet may be sent now. If not, the QP will be woken. The first
 * checks the rate limit that CNPs impose, and the second also checks the socket's window.
 */
bool wire_passes_throttle(struct qp *qp, struct tx_state *tx);
bool wire_passes_tx_socket(struct qp *qp, struct tx_state *tx, uint32_t payload_size);

/* Whether queues should be kept short, because another tenant on the port is latency-sensitive. */
bool wire_wants_low_delay(const struct qp *qp);
