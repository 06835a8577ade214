/*
 * The responder's sequencing for an RC or UC QP: which PSN is expected, how packets form messages,
 * and which acknowledgement is pending. The caller executes the requests. sender.h describes loss
 * recovery as a whole. On RC, the responder's part depends on a request's PSN:
 * - The expected PSN is executed. ACKs are cumulative, so only the latest is kept pending.
 * - A later PSN shows a loss. The packet is dropped, and one sequence NAK names the expected PSN.
 * - An earlier PSN is a duplicate. A SEND or a WRITE is only acknowledged again. A READ is executed
 *   again. An atomic must not run twice, so it is answered with its saved result.
 *
 * UC has no acknowledgements: a loss drops the rest of the message.
 *
 * The module does no I/O and reads no clock. In the daemon, only the engine's thread calls it.
 */
#pragma once

#include "base/clock.h"
#include "roce/packet.h"

#define RECEIVER_SAVED_ATOMICS 128

enum arrival {
    ARRIVAL_EXPECTED,  /* Execute the request, and then call receiver_accept() or refuse it. */
    ARRIVAL_DUPLICATE, /* Already executed. The caller answers a READ or an atomic again. */
    ARRIVAL_OUT_OF_SEQUENCE, /* An earlier packet is missing. Drop this packet. */
    ARRIVAL_INVALID,         /* The packet breaks the rules for opcode sequences or lengths. */
};

struct receiver {
    uint32_t expected; /* The next PSN. */
    uint32_t msn;      /* The message sequence number: a count of completed messages. */

    /* The message that is being received. */
    bool is_in_message;
    uint8_t verb;
    uint32_t offset;
    struct ibv_sge remote;

    uint8_t pending_syndrome; /* The ACK or NAK to send next, or zero. */
    uint32_t pending_psn;
    uint32_t acked_psn;      /* The last PSN that has been acknowledged. */
    bool has_sent_nak;       /* `expected` has had a NAK, so later packets need no other. */
    uint32_t last_gap_psn;   /* The latest out-of-sequence PSN since that NAK. */
    uint32_t since_response; /* PSNs since the last READ or atomic, saturating at PSN_HALF. */

    /* When a single packet's ACK became pending, until this QP next sends a request. */
    uint64_t ack_pending_ns;
    bool replies_promptly; /* Last time, that request came soon enough to carry the ACK. */

    /* A ring of the latest atomics' PSNs and results. `atomic_count` counts all that have run. */
    uint64_t atomic_count;
    uint32_t atomic_psns[RECEIVER_SAVED_ATOMICS];
    uint64_t atomic_originals[RECEIVER_SAVED_ATOMICS];
};

void receiver_init(struct receiver *receiver, uint32_t psn);

/*
 * Call this once for each request packet. For ARRIVAL_EXPECTED, `remote` and `offset` then say
 * where in its message the packet belongs.
 */
enum arrival receiver_classify(struct receiver *receiver, const struct packet *packet,
                               enum ibv_mtu mtu);

/* Advances past the expected request, once it has been executed or, for a READ, checked. */
void receiver_accept(struct receiver *receiver, const struct packet *packet, enum ibv_mtu mtu);

/* The expected request found no receive posted. Queues an RNR NAK with this timer code. */
void receiver_queue_rnr_nak(struct receiver *receiver, uint8_t rnr_code);

/* For UC: discards the rest of the current message. */
static inline void receiver_drop_message(struct receiver *receiver)
{
    receiver->is_in_message = false;
}

/* Saves an atomic's result, and finds it for a duplicate. The search fails if it is too old. */
void receiver_save_atomic(struct receiver *receiver, uint32_t psn, uint64_t original);
bool receiver_find_atomic(const struct receiver *receiver, uint32_t psn, uint64_t *original);

/*
 * Delayed ACKs. An ACK costs each end a system call, unless it leaves together with a request. So
 * while the program replies promptly to single packets, their ACKs wait for the reply. Returns the
 * time until which to delay the ACK, or zero to send it now. `is_sending` says that a request of
 * this QP is leaving now.
 */
uint64_t receiver_delay_ack(struct receiver *receiver, bool is_sending, uint64_t now_ns);

/*
 * Takes the next pending ACK or NAK, and returns false if there is none. Call it until then. An
 * acknowledgement covers all earlier requests, so it must not cover `unsettled_psn`, the first
 * request whose bytes are not yet in memory. If all are, pass `expected`.
 */
bool receiver_take_ack(struct receiver *receiver, uint32_t unsettled_psn, struct packet *answer);
