/*
 * The analysis of a real port. It knows the counter names of mlx5, which other drivers share, and
 * those of rxe.
 */
#include <math.h>

#include "tools/counters/analysis.h"
#include "tools/inspect/pcie.h"

static void add_pcie(struct analysis *analysis, double traffic_bps)
{
    struct pcie_link now = pcie_read(&analysis->port->real, "current");
    struct pcie_link best = pcie_read(&analysis->port->real, "max");

    analysis_add(analysis, "pcie_capacity_bps", "PCIe capacity, each way", FIGURE_BITS_PER_S,
                 now.capacity_bps > 0 ? now.capacity_bps : NAN);

    double use = analysis_add(analysis, "pcie_use", "use of PCIe", FIGURE_FRACTION,
                              traffic_bps / now.capacity_bps);
    double stalls = analysis_add(
        analysis, "pcie_stalls_per_s", "PCIe stalls", FIGURE_PER_S,
        analysis_rate(analysis, "ethtool",
                      "outbound_pci_stalled_rd_events outbound_pci_stalled_wr_events"));
    analysis_try_bottleneck(
        analysis, (now.capacity_bps > 0 && use >= ANALYSIS_FULL) || stalls > 0, "pcie",
        "the bus to the host is full, or stalls; see the adapter's slot, and the NUMA "
        "node of the programs' memory");
    if (now.capacity_bps < best.capacity_bps)
        reason_set(analysis_new_note(analysis), 0,
                   "PCIe runs at %g GT/s x%g, and the adapter can do %g GT/s x%g.",
                   now.gigatransfers, now.lanes, best.gigatransfers, best.lanes);
}

/* Returns the rate of the busier direction, or NaN if the traffic is not known. */
static double add_traffic(struct analysis *analysis)
{
    struct wire_counts wire = interval_wire(analysis->interval, analysis->port);
    double seconds = wire.source == WIRE_UNKNOWN ? NAN : interval_seconds(analysis->interval);
    double sent_bps = analysis_add(analysis, "sent_bps", "sent, with headers", FIGURE_BITS_PER_S,
                                   8 * (double)wire.sent_bytes / seconds);
    double received_bps = analysis_add(analysis, "received_bps", "received", FIGURE_BITS_PER_S,
                                       8 * (double)wire.received_bytes / seconds);

    analysis_add(analysis, "packets_per_s", "packets, both ways", FIGURE_PER_S,
                 (double)(wire.sent_packets + wire.received_packets) / seconds);
    if (wire.source == WIRE_OF_INTERFACE)
        reason_set(
            analysis_new_note(analysis), 0,
            "This device counts no bytes, so the traffic is all that the interface '%s' carries.",
            analysis->port->real.interface);
    return fmax(sent_bps, received_bps);
}

static void add_error_rates(struct analysis *analysis)
{
    static const struct {
        const char *key, *label, *group, *names, *bottleneck, *explanation;
    } errors[] = {
        {"discards_per_s", "drops in the adapter", "ethtool", "rx_discards_phy", "host",
         "the adapter drops packets that the host does not take in time"},
        {"pauses_per_s", "pause frames received", "ethtool", "rx_pause_ctrl_phy", "pause",
         "the switch pauses this port, so the queue is in the network or at a receiver"},
        {"losses_per_s", "sequence errors and timeouts", "hw_counters",
         "packet_seq_err out_of_sequence local_ack_timeout_err implied_nak_seq_err "
         "out_of_seq_request rcvd_seq_err completer_retry_err",
         "loss", "packets are lost and sent again; see flow control and the switches' drops"},
        {"cnps_per_s", "congestion notices", "hw_counters", "rp_cnp_handled np_cnp_sent",
         "congestion", "the network marks packets, and senders slow down"},
        {"rnr_waits_per_s", "no receive posted", "hw_counters",
         "out_of_buffer rnr_nak_retry_err rcvd_rnr_err send_rnr_err", "receives",
         "a program posts its receives too late, or not at all"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
        double rate = analysis_rate(analysis, errors[i].group, errors[i].names);

        analysis_add(analysis, errors[i].key, errors[i].label, FIGURE_PER_S, rate);
        analysis_try_bottleneck(analysis, rate > 0, errors[i].bottleneck, errors[i].explanation);
    }
}

void analysis_of_real(struct analysis *analysis)
{
    const struct port_snapshot *port = analysis->port;
    double traffic_bps = add_traffic(analysis);
    double link_use = analysis_add(analysis, "link_use", "use of the link", FIGURE_FRACTION,
                                   traffic_bps / (double)port->rate_bps);

    analysis_try_bottleneck(analysis, !port->real.is_active, "down",
                            "the port is not active; see 'fairverbs doctor'");
    analysis_try_bottleneck(analysis, port->rate_bps && link_use >= ANALYSIS_FULL, "link",
                            "the port runs at its speed; 'fairverbs top' shows who fills it");
    add_pcie(analysis, traffic_bps);
    add_error_rates(analysis);
    analysis_try_bottleneck(analysis, isnan(traffic_bps), "unknown",
                            "the device counts no traffic");
    analysis_try_bottleneck(analysis, traffic_bps == 0, "none", "there is no traffic");
    reason_set(
        analysis_new_note(analysis), 0,
        "Only the vendor's tools read the adapter's private counters: misses in its caches of "
        "QP contexts (ICM), addresses (MTT), keys (MPT) and receives, the use of its "
        "processing units, and PCIe latency and back pressure.");
}
