#include "roce/sender.h"

#include "base/util.h"

/*
 * The specification lets a device set a minimum timeout. A peer's process can be off its core for
 * this long.
 */
#define MIN_TIMEOUT_NS (4 * MILLISECOND)
#define FIRST_PROBE_NS (10 * MILLISECOND)
#define PROBE_MARGIN_NS (300 * MICROSECOND)
#define MAX_PROBE_WAIT_NS SECOND
#define MAX_PROBE_DOUBLINGS 12
/* Well under half of the PSN space, so that an old packet is never mistaken for a new one. */
#define MAX_PSNS_IN_FLIGHT (PSN_HALF / 4)

void sender_init(struct sender *sender, const struct ibv_qp_attr *attributes, uint32_t psn)
{
    *sender =
        (struct sender){.attributes = attributes, .unacked = psn, .next = psn, .furthest = psn};
}

static uint64_t timeout_ns(const struct sender *sender)
{
    uint64_t least_ns = unlikely(sender->least_silence_ns)
                            ? sender->least_silence_ns / (sender->attributes->retry_cnt + 1)
                            : MIN_TIMEOUT_NS;

    return max_u64(ack_timeout_ns(sender->attributes->timeout), least_ns);
}

static uint64_t probe_wait_ns(const struct sender *sender)
{
    uint64_t wait_ns = sender->round_trip_ns
                           ? 2 * sender->round_trip_ns + 4 * sender->deviation_ns + PROBE_MARGIN_NS
                           : FIRST_PROBE_NS;

    return min_u64(wait_ns << sender->probes, max_u64(wait_ns, MAX_PROBE_WAIT_NS));
}

static bool awaits_answer(const struct sender *sender)
{
    return sender->next != sender->unacked;
}

static const struct pending_read *read_at(const struct sender *sender, uint32_t index)
{
    return &sender->reads[(sender->first_read + index) % SENDER_MAX_READS];
}

static struct burst *burst_at(struct sender *sender, uint32_t index)
{
    return &sender->bursts[(sender->first_burst + index) % SENDER_MAX_BURSTS];
}

bool sender_may_send(const struct sender *sender, uint64_t now_ns)
{
    return !sender->failure && now_ns >= sender->resume_ns &&
           !(sender->is_probing && awaits_answer(sender)) &&
           psn_distance(sender->unacked, sender->next) < MAX_PSNS_IN_FLIGHT;
}

uint32_t sender_read_psns(const struct sender *sender, uint32_t wanted)
{
    if (sender->next == sender->furthest)
        return sender->read_count <
                       clamp_u64(sender->attributes->max_rd_atomic, 1, SENDER_MAX_READS)
                   ? wanted
                   : 0;
    for (uint32_t i = 0; i < sender->read_count; i++) {
        if (psn_before(sender->next, read_at(sender, i)->end_psn))
            return psn_distance(sender->next, read_at(sender, i)->end_psn);
    }
    return 0;
}

void sender_note_sent(struct sender *sender, uint32_t psns, bool has_response, uint64_t now_ns)
{
    uint32_t end_psn = psn_add(sender->next, psns);

    if (!awaits_answer(sender))
        sender->probe_ns = now_ns + probe_wait_ns(sender);
    if (!sender->timeout_ns)
        sender->timeout_ns = now_ns + timeout_ns(sender);
    if (sender->next == sender->furthest && has_response)
        sender->reads[(sender->first_read + sender->read_count++) % SENDER_MAX_READS] =
            (struct pending_read){sender->next, end_psn};
    sender->next = end_psn;
    if (psn_before(sender->furthest, end_psn))
        sender->furthest = end_psn;
}

void sender_end_burst(struct sender *sender, uint32_t cost_bytes, bool is_retransmission,
                      uint64_t now_ns)
{
    if (sender->burst_count < SENDER_MAX_BURSTS)
        *burst_at(sender, sender->burst_count++) = (struct burst){0};

    struct burst *burst = burst_at(sender, sender->burst_count - 1);
    burst->end_psn = sender->next;
    burst->cost_bytes += cost_bytes;
    burst->sent_ns = is_retransmission && sender->is_speculative ? 0 : now_ns;
    burst->is_retransmission = is_retransmission;
    sender->in_flight_bytes += cost_bytes;
}

static void go_back(struct sender *sender, bool probes)
{
    sender->next = sender->unacked;
    sender->is_probing = sender->is_speculative = probes;
    sender_forget_bursts(sender);
}

void sender_fail(struct sender *sender, enum ibv_wc_status status)
{
    if (!sender->failure)
        sender->failure = status;
    go_back(sender, false);
}

/* Smooths the round trip and its deviation as TCP does (RFC 6298). */
static void time_round_trip(struct sender *sender, uint64_t sample_ns)
{
    uint64_t mean_ns = sender->round_trip_ns;
    uint64_t error_ns = max_u64(mean_ns, sample_ns) - min_u64(mean_ns, sample_ns);

    sender->deviation_ns = mean_ns ? (3 * sender->deviation_ns + error_ns) / 4 : sample_ns / 2;
    sender->round_trip_ns = mean_ns ? (7 * mean_ns + sample_ns) / 8 : sample_ns;
    sender->probes = 0;
}

static void retire_bursts(struct sender *sender, uint64_t now_ns, struct sender_events *events)
{
    struct burst last = {0};

    while (sender->burst_count && !psn_before(sender->unacked, burst_at(sender, 0)->end_psn)) {
        last = *burst_at(sender, 0);
        sender->in_flight_bytes -= last.cost_bytes;
        sender->first_burst++;
        sender->burst_count--;
    }
    if (!last.sent_ns)
        return;

    uint64_t sample_ns = max_u64(now_ns - last.sent_ns, 1);
    time_round_trip(sender, sample_ns);
    /*
     * If the first copy was only late, a retransmission's sample is too short. Congestion control
     * keeps the least sample, so it must not see such a sample.
     */
    if (!last.is_retransmission) {
        events->round_trip_ns = sample_ns;
        events->timed_bytes = last.cost_bytes;
    }
}

/* Records that every PSN before `psn` has been answered. `psn` is at most `furthest`. */
static void advance(struct sender *sender, uint32_t psn, uint64_t now_ns,
                    struct sender_events *events)
{
    if (psn == sender->unacked)
        return;
    if (psn_before(sender->next, psn))
        sender->next = psn;
    sender->unacked = psn;
    if (sender->read_count && read_at(sender, 0)->end_psn == psn) {
        sender->first_read++;
        sender->read_count--;
    }
    /* If the answer to a probe does not cover everything sent, the silence was a loss. */
    events->saw_loss |= sender_probes_silence(sender) && psn != sender->furthest;
    /*
     * Keep half of the doublings. If the path has become slower, the wait must stay long enough for
     * a packet to be timed without being retransmitted.
     */
    sender->probes = sender->is_probing ? (sender->probes + 1) / 2 : sender->probes / 2;
    retire_bursts(sender, now_ns, events);
    sender->is_probing = sender->is_in_gap = false;
    sender->timeouts = sender->rnr_waits = 0;
    sender->resume_ns = 0;
    sender->timeout_ns = psn == sender->furthest ? 0 : now_ns + timeout_ns(sender);
    sender->probe_ns = now_ns + probe_wait_ns(sender);
}

/*
 * Acknowledges the PSNs before `psn`, but stops at a response that has not arrived. Returns false
 * if it stopped.
 */
static bool acknowledge(struct sender *sender, uint32_t psn, uint64_t now_ns,
                        struct sender_events *events)
{
    uint32_t limit = sender->furthest;

    if (sender->read_count)
        limit = psn_before(read_at(sender, 0)->first_psn, sender->unacked)
                    ? sender->unacked
                    : read_at(sender, 0)->first_psn;

    bool has_gap = psn_before(limit, psn);
    advance(sender, has_gap ? limit : psn, now_ns, events);
    return !has_gap;
}

/*
 * Goes back once per missing response. Answers from beyond the gap arrive in order, so if their
 * PSNs start over, the response was lost again.
 */
static void handle_gap(struct sender *sender, uint32_t psn, struct sender_events *events)
{
    if (!sender->is_in_gap || psn_before(psn, sender->last_gap_psn)) {
        events->saw_loss = true;
        go_back(sender, false);
    }
    sender->is_in_gap = true;
    sender->last_gap_psn = psn;
}

static void handle_rnr_nak(struct sender *sender, uint8_t code, uint64_t now_ns,
                           struct sender_events *events)
{
    /* Nothing has been sent since the last RNR NAK, so this NAK is a duplicate. */
    if (sender->is_probing && !awaits_answer(sender))
        return;
    events->rnr_waits++;
    if (sender->attributes->rnr_retry != RNR_RETRY_FOREVER &&
        sender->rnr_waits++ == sender->attributes->rnr_retry) {
        sender_fail(sender, IBV_WC_RNR_RETRY_EXC_ERR);
        return;
    }
    go_back(sender, true);
    sender->resume_ns = now_ns + rnr_wait_ns(code);
    sender->timeout_ns = sender->timeouts = sender->probes = 0;
}

static enum ibv_wc_status status_of(uint8_t syndrome)
{
    return syndrome == SYNDROME_INVALID_REQUEST    ? IBV_WC_REM_INV_REQ_ERR
           : syndrome == SYNDROME_REMOTE_ACCESS    ? IBV_WC_REM_ACCESS_ERR
           : syndrome == SYNDROME_REMOTE_OPERATION ? IBV_WC_REM_OP_ERR
                                                   : IBV_WC_BAD_RESP_ERR;
}

bool sender_receive(struct sender *sender, const struct packet *packet, uint64_t now_ns,
                    struct sender_events *events)
{
    bool is_response = packet->kind.role != ROLE_ACKNOWLEDGE;
    uint8_t kind = is_response ? 0 : packet->syndrome & SYNDROME_KIND;
    bool is_ack = !is_response && !kind;
    bool is_fatal = kind && kind != SYNDROME_RNR && packet->syndrome != SYNDROME_SEQUENCE;

    if (sender->failure || psn_distance(sender->unacked, packet->psn) >=
                               psn_distance(sender->unacked, sender->furthest))
        return false;

    bool is_in_order = acknowledge(sender, psn_add(packet->psn, is_ack), now_ns, events);
    if (is_fatal) {
        sender_fail(sender, status_of(packet->syndrome));
    } else if (!is_in_order) {
        handle_gap(sender, packet->psn, events);
    } else if (kind == SYNDROME_RNR) {
        handle_rnr_nak(sender, packet->syndrome & SYNDROME_DETAIL, now_ns, events);
    } else if (kind) {
        events->saw_loss = true;
        go_back(sender, false);
    }
    return is_response && is_in_order && sender->read_count &&
           !psn_before(packet->psn, read_at(sender, 0)->first_psn);
}

void sender_take_response(struct sender *sender, uint64_t now_ns, struct sender_events *events)
{
    advance(sender, psn_add(sender->unacked, 1), now_ns, events);
}

uint64_t sender_deadline_ns(const struct sender *sender, uint64_t now_ns)
{
    if (sender->failure)
        return NEVER;
    if (sender->resume_ns > now_ns)
        return sender->resume_ns;
    return stricter(sender->timeout_ns, awaits_answer(sender) ? sender->probe_ns : NEVER);
}

void sender_expire(struct sender *sender, uint64_t now_ns, struct sender_events *events)
{
    if (sender_deadline_ns(sender, now_ns) > now_ns)
        return;
    if (sender->timeout_ns && sender->timeout_ns <= now_ns) {
        events->timeouts++;
        sender->timeout_ns = now_ns + timeout_ns(sender);
        if (sender->timeouts++ >= sender->attributes->retry_cnt) {
            sender_fail(sender, IBV_WC_RETRY_EXC_ERR);
            return;
        }
    }
    events->silence_ns = probe_wait_ns(sender);
    sender->probes += sender->probes < MAX_PROBE_DOUBLINGS;
    sender->is_in_gap = false;
    go_back(sender, true);
}
