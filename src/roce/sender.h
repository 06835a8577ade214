/*
 * The requester's half of a reliable connection: which PSNs are out, what each answer means for
 * them, and when to go back and send them again. It does no I/O and reads no clock, and it knows
 * nothing of work requests: after any call, its owner sends on from `next`.
 *
 *     unanswered           next             furthest
 *         |--- in flight ---|-- to resend --|--- never sent ---
 *
 * A QP's timeout is far too long to wait after a loss. So after a few silent round trips the sender
 * goes back by itself, and probes with one packet. Only the QP's timeout uses up its retries.
 */
#pragma once

#include "base/clock.h"
#include "roce/packet.h"

#define SENDER_MOST_READS 16
#define SENDER_MOST_BURSTS 32
#define RNR_RETRY_FOREVER 7

/* The wait that a responder's min_rnr_timer asks for: 10, 20, 30, 40, 60, 80 us... and 0 last. */
static inline uint64_t rnr_wait_ns(uint8_t code)
{
    uint32_t step = code ? code : 32;
    uint64_t tens_of_us = step == 1 ? 1 : (uint64_t)(2 + step % 2) << (step / 2 - 1);

    return tens_of_us * 10 * MICROSECOND;
}

/* A timeout of 0 means that the requester waits for ever. */
static inline uint64_t ack_timeout_ns(uint8_t code)
{
    return code ? UINT64_C(4096) << code : NEVER / 4;
}

/* Packets that left together, and are answered together. */
struct burst {
    uint32_t end_psn;
    uint32_t cost_bytes;
    uint64_t sent_ns; /* Zero if an earlier copy may well be the one that is answered. */
    bool is_repeat;
};

/* The PSNs of one READ's or atomic's response. No ACK can stand in for them. */
struct awaited {
    uint32_t first_psn, end_psn;
};

struct sender {
    const struct ibv_qp_attr *terms; /* The QP's timeout, retry counts and limit on READs. */
    uint32_t unanswered, next, furthest;
    uint32_t in_flight_bytes;   /* The cost of the bursts. */
    enum ibv_wc_status failure; /* Of the request that `unanswered` is in. It is final. */

    bool is_probing;         /* It sends one packet, and no more until that is answered. */
    bool is_guessing;        /* It went back after silence, with no sign that anything was lost. */
    bool has_met_gap;        /* It has gone back for a missing response, and made no progress. */
    uint32_t last_stray_psn; /* The latest answer from beyond that gap. */
    uint8_t timeouts, rnr_waits, probes;
    uint64_t resume_ns;                   /* The end of an RNR wait. */
    uint64_t timeout_ns;                  /* When the QP's timeout is next counted. */
    uint64_t probe_ns;                    /* When to go back, if nothing is heard. */
    uint64_t round_trip_ns, deviation_ns; /* Smoothed. */

    uint32_t first_read, read_count;
    uint32_t first_burst, burst_count;
    struct awaited reads[SENDER_MOST_READS];
    struct burst bursts[SENDER_MOST_BURSTS];
};

/* What a call has found out, for congestion control and for counting. Calls add to it. */
struct sender_news {
    uint64_t round_trip_ns; /* Of a burst, or zero if none was timed. */
    uint32_t timed_bytes;   /* That burst's cost. */
    bool met_loss;          /* The peer has shown that a packet went missing. */
    uint64_t silence_ns;    /* How long it waited before it went back, if it heard nothing. */
    uint32_t timeouts, rnr_waits;
};

void sender_init(struct sender *sender, const struct ibv_qp_attr *terms, uint32_t psn);

bool sender_may_send(const struct sender *sender, uint64_t now_ns);

/*
 * How many PSNs a READ or an atomic at `next` may ask for: `wanted`, or zero if too many are out.
 * One that is sent again ends where it did before, since its responder may insist on that.
 */
uint32_t sender_read_psns(const struct sender *sender, uint32_t wanted);

/* A packet that takes `psns` has been sent at `next`. */
void sender_note_sent(struct sender *sender, uint32_t psns, bool has_response, uint64_t now_ns);

/* The packets since the last burst have left. Their cost is in flight until they are answered. */
void sender_end_burst(struct sender *sender, uint32_t cost_bytes, bool is_repeat, uint64_t now_ns);

/*
 * Takes any answer. Returns true if it is the response at `unanswered`: the caller places it, and
 * then calls sender_take_response(). Until then it may be given again.
 */
bool sender_receive(struct sender *sender, const struct packet *packet, uint64_t now_ns,
                    struct sender_news *news);
void sender_take_response(struct sender *sender, uint64_t now_ns, struct sender_news *news);

/* What was in flight has come, though its owner cannot take it yet. */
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
void sender_expire(struct sender *sender, uint64_t now_ns, struct sender_news *news);

/* Gives up, unless it has already, and forgets what is in flight. */
void sender_fail(struct sender *sender, enum ibv_wc_status status);
