/* The analysis of a software port. */
#include <math.h>

#include "tools/counters/analysis.h"

/* The fraction of lost packets that counts as a bottleneck. One loss resends a whole window. */
#define HARMFUL_LOSS 0.001

static double tenants_rate(const struct analysis *analysis, const char *names)
{
    return analysis_rate(analysis, "tenants", names);
}

static double engine_use(const struct analysis *analysis, const char *causes)
{
    return analysis_rate(analysis, "engine", causes) / SECOND;
}

static void add_engine(struct analysis *analysis)
{
    static const char *const causes[][3] = {
        {"copy_ns", "engine_copy", "  moving payload"},
        {"request_ns", "engine_request", "  requests and packets"},
        {"receive_ns", "engine_receive", "  reading the network"},
        {"timer_ns", "engine_timer", "  timers"},
        {"control_ns", "engine_control", "  control verbs"},
    };
    double use = engine_use(analysis, "copy_ns request_ns receive_ns timer_ns control_ns");

    analysis_add(analysis, "engine_use", "engine use, for all devices", FIGURE_FRACTION, use);
    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        analysis_add(analysis, causes[i][1], causes[i][2], FIGURE_FRACTION,
                     engine_use(analysis, causes[i][0]));
    analysis_try_bottleneck(
        analysis, use >= ANALYSIS_FULL, "engine",
        engine_use(analysis, "copy_ns") > use / 2
            ? "its core is busy moving payload, which is as fast as this device goes"
            : "its core is busy with requests and packets: larger messages, longer "
              "lists or a larger MTU would carry more");
}

/* Returns the fraction of the payload that is staged, counting both ends of each request. */
static double add_copies(struct analysis *analysis)
{
    double staged = tenants_rate(analysis, "staged_bytes");
    double by_kernel = tenants_rate(analysis, "kernel_copied_bytes");
    double touched = fmax(tenants_rate(analysis, "request_bytes target_bytes"), staged + by_kernel);

    analysis_add(
        analysis, "copied_bytes_per_request", "bytes copied for each request", FIGURE_BYTES,
        tenants_rate(analysis, "request_bytes staged_bytes") / tenants_rate(analysis, "requests"));
    analysis_add(analysis, "moved_bps", "moved, at either end", FIGURE_BITS_PER_S,
                 8 * (touched - staged - by_kernel));
    analysis_add(analysis, "kernel_copied_bps", "by kernel copies, at either end",
                 FIGURE_BITS_PER_S, 8 * by_kernel);
    analysis_add(analysis, "staged_bps", "staged, at either end", FIGURE_BITS_PER_S, 8 * staged);
    return staged / touched;
}

static void add_stalls(struct analysis *analysis)
{
    double capped = tenants_rate(analysis, "capped_ns") / SECOND;

    analysis_add(analysis, "waiting_for_turn", "stalls: for a turn, over all tenants",
                 FIGURE_FRACTION, fmax(tenants_rate(analysis, "held_ns") / SECOND - capped, 0));
    analysis_add(analysis, "waiting_for_cap", "  at a maximum rate", FIGURE_FRACTION, capped);
    analysis_add(analysis, "rnr_waits_per_s", "  no receive at the peer", FIGURE_PER_S,
                 tenants_rate(analysis, "rnr_waits"));
    analysis_add(analysis, "timeouts_per_s", "  no answer", FIGURE_PER_S,
                 tenants_rate(analysis, "timeouts"));
}

static void add_drops(struct analysis *analysis)
{
    static const char *const drops[][4] = {
        {"tenants", "dropped_packets", "drops_no_receive_per_s", "drops: no receive, or no room"},
        {"tenants", "undeliverable_messages", "drops_undeliverable_per_s", "  no QP, or a bad key"},
        {"tenants", "early_packets", "drops_early_per_s", "  out of sequence"},
        {"tenants", "repeated_packets", "drops_repeated_per_s", "  duplicate"},
        {"link", "unsent_packets", "drops_unsent_per_s", "  the kernel would not send"},
        {"link", "missed_packets", "drops_missed_per_s", "  the socket was full"},
        {"link", "overflowed_packets", "drops_overflowed_per_s", "  the inbox was full"},
        {"link", "refused_packets", "drops_refused_per_s", "  not an allowed peer"},
        {"link", "malformed_packets", "drops_malformed_per_s", "  malformed"},
        {"link", "corrupt_packets", "drops_corrupt_per_s", "  wrong ICRC"},
        {"link", "stray_packets", "drops_stray_per_s", "  stray"},
        {"link", "forged_packets", "drops_forged_per_s", "  not from its source's host"},
        {"link", "untagged_packets", "drops_untagged_per_s", "  not authenticated"},
        {"link", "wrong_tag_packets", "drops_wrong_tag_per_s", "  forged, or another secret"},
        {"link", "replayed_packets", "drops_replayed_per_s", "  replayed"},
        {"link", "denied_packets", "drops_denied_per_s", "  against a network's rules"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(drops); i++)
        analysis_add(analysis, drops[i][2], drops[i][3], FIGURE_PER_S,
                     analysis_rate(analysis, drops[i][0], drops[i][1]));
}

void analysis_of_software(struct analysis *analysis)
{
    double rate_bps = analysis_add(analysis, "rate_bps", "bandwidth of requests", FIGURE_BITS_PER_S,
                                   8 * tenants_rate(analysis, "request_bytes"));
    analysis_add(analysis, "target_bps", "bandwidth as a target", FIGURE_BITS_PER_S,
                 8 * tenants_rate(analysis, "target_bytes"));
    analysis_add(analysis, "messages_per_s", "requests", FIGURE_PER_S,
                 tenants_rate(analysis, "requests"));

    double packets =
        analysis_add(analysis, "packets_per_s", "packets, with other hosts", FIGURE_PER_S,
                     analysis_rate(analysis, "link", "sent_packets received_packets"));
    double link_use = analysis_add(analysis, "link_use", "use of the link rate", FIGURE_FRACTION,
                                   rate_bps / (double)analysis->port->rate_bps);
    analysis_try_bottleneck(analysis, analysis->port->rate_bps && link_use >= ANALYSIS_FULL, "link",
                            "the port runs at its link rate; 'fairverbs top' shows who fills it");
    add_engine(analysis);

    double staged = add_copies(analysis);
    add_stalls(analysis);
    add_drops(analysis);
    analysis_try_bottleneck(
        analysis, tenants_rate(analysis, "resent_packets early_packets") > HARMFUL_LOSS * packets,
        "loss", "packets are lost and sent again; see the drops here and at the peer");
    analysis_try_bottleneck(analysis, tenants_rate(analysis, "sent_cnps received_cnps") > 0,
                            "congestion", "the network or a receiver asks senders to slow down");
    analysis_try_bottleneck(
        analysis, tenants_rate(analysis, "capped_ns") > SECOND / 2.0, "cap",
        "a maximum rate holds work back; see 'fairverbs tenant list', 'fairverbs "
        "account list' and 'fairverbs qos'");
    analysis_try_bottleneck(analysis, tenants_rate(analysis, "rnr_waits dropped_packets") > 0,
                            "receives", "a program posts its receives too late, or not at all");
    analysis_try_bottleneck(analysis, tenants_rate(analysis, "timeouts") > 0, "peer",
                            "requests get no answer: a peer has gone, or cannot be reached");
    analysis_try_bottleneck(analysis, staged > 0.25, "staging",
                            "the tenants' own threads copy their memory through a bounce buffer; "
                            "'fairverbs status' says why");
    analysis_try_bottleneck(analysis,
                            tenants_rate(analysis, "requests request_bytes target_bytes") == 0,
                            "none", "there is no traffic");
}
