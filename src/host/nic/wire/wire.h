/*
 * The way between a QP and other hosts. The QP's requester and responder are the same as on one
 * host; this turns their requests into packets and back, in the QP's own turns.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/link/path.h"
#include "host/nic/transport/atomic.h"
#include "roce/receiver.h"
#include "roce/sender.h"

/* One role's means of sending. */
struct tx_state {
    struct waiter waiter;
    bool is_blocked; /* In this turn, so it keeps its place in the queue. */
    struct timer pause_timer;
    /* The start of a payload, whose rest the tenant has yet to copy. */
    uint32_t partial_bytes;
    uint8_t partial_payload[PACKET_LARGEST_PAYLOAD];
};

struct wire_requester {
    struct sender sender;
    struct timer retransmit_timer;
    uint32_t charged_bytes; /* What the peer counts as in flight for this QP. */

    /* The burst that is being sent. */
    uint32_t allowance_bytes, burst_bytes;
    bool burst_repeats;

    /* The request at the requester's `answered`. */
    uint32_t oldest_psn;
    bool has_oldest;
    struct send_work oldest;
    uint32_t placed; /* Of the first waiting response. */

    struct tx_state tx;
};

struct wire_responder {
    struct receiver receiver;
    struct dma_queue dma;

    /* The first waiting request. */
    enum arrival arrival;
    uint32_t progress; /* Bytes placed, or for a READ sent. */
    uint32_t fetched;  /* How far a READ's staged source has been asked for. */
    bool is_checked;   /* A READ's key. */
    struct atomic_state atomic;

    uint8_t nak_syndrome; /* The syndrome that failed the QP, or zero. */
    uint32_t nak_psn;
    bool has_sent_final_ack;

    struct tx_state tx;
};

struct wire {
    struct qp *qp;
    struct link *link;
    struct path *path;
    struct address_vector av; /* Of a connected QP. */
    union ibv_gid host;       /* To which its path leads. */
    uint32_t prefix_bytes;    /* Before each of its packets. */
    bool is_unreachable;      /* The link may not send there. */
    bool requester_first;     /* The roles take turns at going first. */
    uint64_t next_cnp_ns;
    struct list rx_requests, rx_responses; /* Received packets. */
    struct wire_requester requester;
    struct wire_responder responder;
};

/* Returns a wire to its initial state. */
void wire_init(struct wire *wire, struct qp *qp, struct path *path, union ibv_gid host);

/* For a QP on a port that has a link. `peer` is NULL for UD. Returns 0 or a negative errno. */
int wire_open(struct qp *qp, const union ibv_gid *peer, struct wire **opened);

/* It must be stopped. Takes NULL. */
void wire_close(struct wire *wire);

/* The rest run on the engine's thread. */

/* For a connected QP in a virtual network, whose peer is at its wire's host. */
void wire_set_tunnel(struct qp *qp, const struct net_location *peer);

/* For the two roles. */

/* Where the next packet's payload goes. */
static inline uint8_t *wire_payload(const struct qp *qp, const struct packet *packet)
{
    return outbox_payload(&qp->wire->link->outbox, qp->wire->prefix_bytes, packet);
}

/* Copies part of a payload. As source_copy(), which is one. */
typedef enum verdict wire_payload_source(struct qp *qp, uint32_t offset, uint8_t *to,
                                         uint32_t *size);

/* Puts a packet's payload, from `offset` on, in the outbox. After VERDICT_BLOCKED, call again. */
enum verdict wire_gather(struct qp *qp, struct tx_state *tx, const struct packet *packet,
                         uint32_t offset, wire_payload_source *source);

/* Adds a packet to the outbox, for the connected peer or for `av`. */
void wire_emit(struct qp *qp, struct packet *packet);
void wire_emit_to(struct qp *qp, const struct address_vector *av, const struct packet *packet);

/* Each returns whether a packet may be sent now. If not, the QP will be woken. */
bool wire_passes_throttle(struct qp *qp, struct tx_state *tx);
bool wire_passes_tx_socket(struct qp *qp, struct tx_state *tx, uint32_t payload_size);

/* Whether delay should be kept to the least, for the sake of another tenant. */
bool wire_wants_low_delay(const struct qp *qp);
