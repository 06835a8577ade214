/*
 * The responder's half of a connection, RC or UC: which request is due, how packets make up
 * messages, and what answer is owed. Its owner executes the requests. No I/O and no clock.
 */
#pragma once

#include "base/clock.h"
#include "roce/packet.h"

#define RECEIVER_KEPT_ATOMICS 16

enum arrival {
    ARRIVAL_DUE,      /* Execute it, and then accept or refuse it. */
    ARRIVAL_REPEATED, /* It was executed before. A READ or an atomic is answered again. */
    ARRIVAL_EARLY,    /* One before it is missing, so it is dropped. */
    ARRIVAL_INVALID,  /* It breaks the rules for opcodes or lengths. */
};

struct receiver {
    uint32_t expected; /* The PSN. */
    uint32_t msn;      /* Messages finished. */

    /* The message that is under way. */
    bool is_in_message;
    uint8_t verb;
    uint32_t offset;
    struct ibv_sge remote;

    uint8_t owed; /* A syndrome, or zero. */
    uint32_t owed_psn;
    uint32_t acked_psn; /* The last that an ACK has told of. */
    bool has_refused;   /* A NAK stands for `expected`, so what follows it gets no other. */
    uint32_t last_early_psn;
    uint32_t since_response; /* PSNs since the last READ or atomic, up to half of all. */

    uint64_t owed_ns; /* When an ACK for a lone packet was first owed, until a request has left. */
    bool replies_promptly;

    uint32_t atomics_kept;
    struct {
        uint32_t psn;
        uint64_t original;
    } atomics[RECEIVER_KEPT_ATOMICS];
};

void receiver_init(struct receiver *receiver, uint32_t psn);

/* Call once for each request. One that is due has its message in `remote` and `offset`. */
enum arrival receiver_judge(struct receiver *receiver, const struct packet *packet,
                            enum ibv_mtu mtu);

/* The request that was due has been executed; or, for a READ, checked. */
void receiver_accept(struct receiver *receiver, const struct packet *packet, enum ibv_mtu mtu);

/* It found no receive. Its sender is to wait for as long as the code says. */
void receiver_put_off(struct receiver *receiver, uint8_t rnr_code);

/* On UC: the rest of the message goes nowhere. */
static inline void receiver_drop_message(struct receiver *receiver)
{
    receiver->is_in_message = false;
}

/* An atomic must never run twice, so a repeat gets what the first found; or nothing, if too old. */
void receiver_keep_atomic(struct receiver *receiver, uint32_t psn, uint64_t original);
bool receiver_recall_atomic(const struct receiver *receiver, uint32_t psn, uint64_t *original);

/*
 * An ACK costs both ends a system call, unless it leaves with a request. So while the program
 * replies promptly to lone packets, their ACKs wait for that. Returns until when, or zero to answer
 * now. `is_sending` says that a request of this QP is leaving.
 */
uint64_t receiver_hold_ack(struct receiver *receiver, bool is_sending, uint64_t now_ns);

/*
 * Takes the next acknowledgement that is owed, if any. One stands for all the requests so far, but
 * vouches for nothing from `unsettled_psn` on; that is `expected` once every byte has landed.
 */
bool receiver_take_answer(struct receiver *receiver, uint32_t unsettled_psn, struct packet *answer);
