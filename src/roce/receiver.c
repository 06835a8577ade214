#include "roce/receiver.h"

#include "base/util.h"

#define MAX_MESSAGE_BYTES (2 * GIB)
/* Acknowledge at least this often, since the packet that requests an ACK may be lost. */
#define MAX_UNACKED_PACKETS 32
#define MAX_ACK_DELAY_NS (20 * MICROSECOND)

void receiver_init(struct receiver *receiver, uint32_t psn)
{
    *receiver = (struct receiver){
        .expected = psn, .acked_psn = psn_previous(psn), .since_response = PSN_HALF};
}

static void queue_ack(struct receiver *receiver, uint8_t syndrome, uint32_t psn)
{
    receiver->pending_syndrome = syndrome;
    receiver->pending_psn = psn;
}

static uint32_t psns_of(const struct packet *packet, enum ibv_mtu mtu)
{
    return packet->kind.verb == IBV_WR_RDMA_READ ? packets_for(packet->remote.length, mtu) : 1;
}

static enum arrival classify_duplicate(struct receiver *receiver, const struct packet *packet,
                                       enum ibv_mtu mtu)
{
    uint32_t age = psn_distance(packet->psn, receiver->expected);

    if (verb_has_response(packet->kind.verb))
        return psns_of(packet, mtu) <= age ? ARRIVAL_DUPLICATE : ARRIVAL_OUT_OF_SEQUENCE;
    /*
     * Acknowledge everything received, unless a READ or an atomic lies in between. The requester
     * would take an ACK beyond that request to mean that its response was lost.
     */
    if (packet->wants_ack &&
        (!receiver->pending_syndrome || receiver->pending_syndrome == SYNDROME_ACK))
        queue_ack(receiver, SYNDROME_ACK,
                  age <= receiver->since_response ? psn_previous(receiver->expected) : packet->psn);
    return ARRIVAL_DUPLICATE;
}

/*
 * Sends one NAK per gap. If the PSNs after the gap start over, the requester has gone back and the
 * expected packet was lost again, which needs another NAK.
 */
static enum arrival classify_out_of_sequence(struct receiver *receiver, uint32_t psn)
{
    if (!receiver->has_sent_nak || psn_before(psn, receiver->last_gap_psn))
        queue_ack(receiver, SYNDROME_SEQUENCE, receiver->expected);
    receiver->has_sent_nak = true;
    receiver->last_gap_psn = psn;
    return ARRIVAL_OUT_OF_SEQUENCE;
}

static bool has_valid_length(const struct receiver *receiver, const struct packet *packet,
                             enum ibv_mtu mtu)
{
    uint64_t end = (uint64_t)receiver->offset + packet->size;

    if (packet->kind.ends ? packet->size > mtu_bytes(mtu) : packet->size != mtu_bytes(mtu))
        return false;
    /* A FLUSH moves no bytes, so its range may be larger than any message. */
    if (receiver->verb == WR_FLUSH)
        return true;
    if (receiver->verb == IBV_WR_ATOMIC_WRITE)
        return end == sizeof(uint64_t) && receiver->remote.length == end;
    if (max_u64(end, receiver->remote.length) > MAX_MESSAGE_BYTES)
        return false;
    if (receiver->verb != IBV_WR_RDMA_WRITE)
        return true;
    return packet->kind.ends ? end == receiver->remote.length : end < receiver->remote.length;
}

enum arrival receiver_classify(struct receiver *receiver, const struct packet *packet,
                               enum ibv_mtu mtu)
{
    uint8_t verb = verb_of_start(packet->kind.verb);

    if (transport_is_reliable(packet->transport)) {
        if (unlikely(packet->psn != receiver->expected))
            return psn_before(packet->psn, receiver->expected)
                       ? classify_duplicate(receiver, packet, mtu)
                       : classify_out_of_sequence(receiver, packet->psn);
    } else if (packet->kind.starts) {
        /* UC tolerates losses, and resynchronises at the first packet of any message. */
        receiver->expected = packet->psn;
        receiver_drop_message(receiver);
    } else if (packet->psn != receiver->expected || !receiver->is_in_message) {
        receiver_drop_message(receiver);
        return ARRIVAL_OUT_OF_SEQUENCE;
    }
    if (packet->kind.starts == receiver->is_in_message ||
        (receiver->is_in_message && verb != receiver->verb))
        return ARRIVAL_INVALID;
    if (packet->kind.starts) {
        receiver->verb = verb;
        receiver->offset = 0;
        receiver->remote = packet->remote;
    }
    return has_valid_length(receiver, packet, mtu) ? ARRIVAL_EXPECTED : ARRIVAL_INVALID;
}

void receiver_accept(struct receiver *receiver, const struct packet *packet, enum ibv_mtu mtu)
{
    receiver->expected = psn_add(packet->psn, psns_of(packet, mtu));
    receiver->offset += packet->size;
    receiver->is_in_message = !packet->kind.ends;
    receiver->msn += packet->kind.ends;
    receiver->has_sent_nak = false;
    if (verb_has_response(packet->kind.verb)) {
        receiver->since_response = receiver->pending_syndrome = 0;
        receiver->acked_psn = psn_previous(receiver->expected);
        return;
    }
    receiver->since_response += receiver->since_response < PSN_HALF;
    if (transport_is_reliable(packet->transport) &&
        (packet->wants_ack || receiver->pending_syndrome ||
         psn_distance(receiver->acked_psn, packet->psn) > MAX_UNACKED_PACKETS))
        queue_ack(receiver, SYNDROME_ACK, packet->psn);
}

void receiver_queue_rnr_nak(struct receiver *receiver, uint8_t rnr_code)
{
    queue_ack(receiver, SYNDROME_RNR | rnr_code, receiver->expected);
    receiver->has_sent_nak = true;
    receiver->last_gap_psn = receiver->expected;
}

void receiver_save_atomic(struct receiver *receiver, uint32_t psn, uint64_t original)
{
    size_t slot = receiver->atomic_count++ % RECEIVER_SAVED_ATOMICS;

    receiver->atomic_psns[slot] = psn;
    receiver->atomic_originals[slot] = original;
}

/* PSNs wrap, so the search goes from the newest atomic to the oldest. */
bool receiver_find_atomic(const struct receiver *receiver, uint32_t psn, uint64_t *original)
{
    for (uint64_t age = 1; age <= min_u64(receiver->atomic_count, RECEIVER_SAVED_ATOMICS); age++) {
        size_t slot = (receiver->atomic_count - age) % RECEIVER_SAVED_ATOMICS;

        if (receiver->atomic_psns[slot] == psn) {
            *original = receiver->atomic_originals[slot];
            return true;
        }
    }
    return false;
}

uint64_t receiver_delay_ack(struct receiver *receiver, bool is_sending, uint64_t now_ns)
{
    bool is_single = receiver->pending_syndrome == SYNDROME_ACK && !receiver->is_in_message &&
                     psn_distance(receiver->acked_psn, receiver->pending_psn) == 1;

    if (receiver->ack_pending_ns &&
        (is_sending || now_ns - receiver->ack_pending_ns >= MAX_ACK_DELAY_NS)) {
        receiver->replies_promptly = now_ns - receiver->ack_pending_ns < MAX_ACK_DELAY_NS;
        receiver->ack_pending_ns = 0;
    }
    if (!is_single || is_sending)
        return 0;
    if (!receiver->ack_pending_ns)
        receiver->ack_pending_ns = now_ns;
    return receiver->replies_promptly ? receiver->ack_pending_ns + MAX_ACK_DELAY_NS : 0;
}

bool receiver_take_ack(struct receiver *receiver, uint32_t unsettled_psn, struct packet *answer)
{
    if (!receiver->pending_syndrome)
        return false;

    bool is_ack = receiver->pending_syndrome == SYNDROME_ACK;
    uint32_t covered_psn = is_ack ? receiver->pending_psn : psn_previous(receiver->pending_psn);
    bool is_settled = psn_before(covered_psn, unsettled_psn);
    if (!is_settled)
        covered_psn = psn_previous(unsettled_psn);
    /*
     * Send an ACK for any progress before a sequence NAK. Soft-RoCE spends a retry on each NAK, and
     * only an ACK restores its retries.
     */
    if (is_settled &&
        (receiver->pending_syndrome != SYNDROME_SEQUENCE || covered_psn == receiver->acked_psn)) {
        *answer =
            packet_acknowledge(receiver->pending_psn, receiver->pending_syndrome, receiver->msn);
        receiver->pending_syndrome = 0;
    } else if (covered_psn != receiver->acked_psn) {
        *answer = packet_acknowledge(covered_psn, SYNDROME_ACK, receiver->msn);
    } else {
        return false;
    }
    receiver->acked_psn = covered_psn;
    return true;
}
