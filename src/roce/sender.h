/*
 * The requester's sequencing and loss recovery for an RC QP. It tracks PSNs and knows nothing of
 * work requests: after any call, the caller continues to send from `next`.
 *
 *   unacked              next                furthest
 *      |--- in flight ----|--- to resend ------|--- never sent ---
 *
 * Each request packet takes one PSN, but a READ takes one for each packet of its response. Recovery
 * is go-back-N: the responder (receiver.h) drops everything after a missing packet, so the
 * requester sets `next` back to `unacked` and sends it all again. Four things make it go back:
 * - A sequence NAK. If 10 to 14 are sent and 12 is lost, packet 13 draws a NAK for 12. The NAK
 *   acknowledges 10 and 11, and the requester resends 12 to 14.
 * - A missing response. No ACK can replace the response to a READ or an atomic, so an answer with a
 *   later PSN shows that the response was lost. If a READ has PSNs 20 to 23 and response 22 follows
 *   20, the requester sends a READ for 21 to 23. The responder executes a duplicate READ again, and
 *   answers a duplicate atomic with the result that it saved.
 * - An RNR NAK. The requester waits as long as the NAK says, and then probes: it sends one packet,
 *   and no more until that packet is answered. Each wait counts against `rnr_retry`.
 * - Silence. The loss of the last packet, or of an ACK, draws no NAK, and a QP's timeout is usually
 *   far longer than a round trip. So, as with TCP's tail loss probe, the requester goes back and
 *   probes after about two round trips, and doubles that wait each time. Only the QP's own timeout
 *   counts against `retry_cnt`, so probing never makes a request fail sooner.
 *
 * The module does no I/O and reads no clock. In the daemon, only the engine's thread calls it.
 */
#pragma once

#include "base/clock.h"
#include "roce/packet.h"

#define SENDER_MAX_READS 128
#define SENDER_MAX_BURSTS 32
#define RNR_RETRY_FOREVER 7

/* Decodes min_rnr_timer. Codes 1, 2, 3, 4, 5... are 10, 20, 30, 40, 60... us; 0 is the longest. */
static inline uint64_t rnr_wait_ns(uint8_t code)
{
    uint32_t step = code ? code : 32;
    uint64_t tens_of_us = step == 1 ? 1 : (uint64_t)(2 + step % 2) << (step / 2 - 1);

    return tens_of_us * 10 * MICROSECOND;
}

/* Decodes a QP's timeout, which is 4.096 us * 2^code. Code 0 means no timeout. */
static inline uint64_t ack_timeout_ns(uint8_t code)
{
    return code ? UINT64_C(4096) << code : NEVER / 4;
}

/* Packets that were sent together. A burst is the unit of timing, and of bytes in flight. */
struct burst {
    uint32_t end_psn;
    uint32_t cost_bytes;
    /* Zero for a retransmission whose ACK may be for the earlier copy (Karn's rule). */
    uint64_t sent_ns;
    bool is_retransmission;
};

/* The PSNs of the response to one READ or atomic. */
struct pending_read {
    uint32_t first_psn, end_psn;
};

struct sender {
    const struct ibv_qp_attr
        *attributes; /* For the QP's timeout, retry counts and max_rd_atomic. */
    uint32_t unacked, next, furthest;
    uint32_t in_flight_bytes; /* The sum of the bursts' costs. */
    /* If set, the request that contains `unacked` has failed for good. */
    enum ibv_wc_status failure;
    /* If the caller sets this, the timeout is lengthened so that the retries last at least as long.
     */
    uint64_t least_silence_ns;

    bool is_probing;     /* One packet may be sent, and no more until it is answered. */
    bool is_speculative; /* It last went back to probe, with no evidence that a packet was lost. */
    bool is_in_gap;      /* It has gone back for a missing response, and made no progress since. */
    uint32_t last_gap_psn; /* The PSN of the latest answer from beyond that gap. */
    /* `probes` counts the doublings of the wait before a probe. */
    uint8_t timeouts, rnr_waits, probes;
    uint64_t resume_ns;  /* The end of an RNR wait. */
    uint64_t timeout_ns; /* When the QP's timeout expires, or zero if it is not running. */
    uint64_t probe_ns;   /* When to go back and probe, if no answer arrives. */
    uint64_t round_trip_ns, deviation_ns; /* Smoothed. */

    /* Two rings: the outstanding READs and atomics, and the bursts in flight. */
    uint32_t first_read, read_count;
    uint32_t first_burst, burst_count;
    struct pending_read reads[SENDER_MAX_READS];
    struct burst bursts[SENDER_MAX_BURSTS];
};

/* What calls have observed, for congestion control and counters. The caller zeroes it first. */
struct sender_events {
    uint64_t round_trip_ns; /* Of a burst, or zero if none was timed. */
    uint32_t timed_bytes;   /* That burst's cost. */
    bool saw_loss;          /* An answer showed that a packet was lost. */
    uint64_t silence_ns;    /* If it went back after silence, how long it had waited. */
    uint32_t timeouts, rnr_waits;
};

void sender_init(struct sender *sender, const struct ibv_qp_attr *attributes, uint32_t psn);

bool sender_may_send(const struct sender *sender, uint64_t now_ns);

/*
 * Returns how many PSNs a READ or an atomic at `next` may take: `wanted`, or zero if max_rd_atomic
 * are outstanding. A retransmitted READ must end where the original did, since a responder may
 * insist on that.
 */
uint32_t sender_read_psns(const struct sender *sender, uint32_t wanted);

/* Records that a packet which takes `psns` PSNs has been sent at `next`. */
void sender_note_sent(struct sender *sender, uint32_t psns, bool has_response, uint64_t now_ns);

/*
 * Records the packets since the last burst as a burst. Its cost is in flight until it is
 * acknowledged.
 */
void sender_end_burst(struct sender *sender, uint32_t cost_bytes, bool is_retransmission,
                      uint64_t now_ns);

/*
 * Processes an ACK, a NAK or a response. Returns true if the packet is the response at `unacked`.
 * The caller then places its payload and calls sender_take_response(). Until that call, the same
 * packet may be passed again.
 */
bool sender_receive(struct sender *sender, const struct packet *packet, uint64_t now_ns,
                    struct sender_events *events);
void sender_take_response(struct sender *sender, uint64_t now_ns, struct sender_events *events);

/*
 * Stops counting the bursts as in flight, for instance when their responses have arrived but cannot
 * be placed yet.
 */
static inline void sender_forget_bursts(struct sender *sender)
{
    sender->burst_count = sender->in_flight_bytes = 0;
}

/* Whether the next packet is a probe after silence. */
static inline bool sender_probes_silence(const struct sender *sender)
{
    return sender->is_probing && sender->probes;
}

/* When to call sender_expire(), and to ask sender_may_send() again; or NEVER. */
uint64_t sender_deadline_ns(const struct sender *sender, uint64_t now_ns);
void sender_expire(struct sender *sender, uint64_t now_ns, struct sender_events *events);

/* Fails the QP with `status`, unless it has failed already, and forgets what is in flight. */
void sender_fail(struct sender *sender, enum ibv_wc_status status);
