/*
 * The counters of each tenant on each port, of each link, and of the engine. These lists generate
 * the structs, the JSON keys and the metrics, so the names are public. Only the daemon writes the
 * structs; clients receive copies in a status reply.
 */
#pragma once

#include "base/util.h"

#define TENANT_COUNTERS(X)                                                                      \
    X(requests, "Send-queue requests executed")                                                 \
    X(request_bytes, "Payload of those requests, READs included")                               \
    X(target_bytes, "Payload of peers' requests that this tenant's QPs answered")               \
    X(staged_bytes, "Bytes that the tenant's own threads copied to or from the bounce buffer")  \
    X(kernel_copied_bytes, "Bytes that the engine copied to or from the tenant by system call") \
    X(service_ns, "Time charged by the fair queue: the larger of engine time and wire time")    \
    X(error_completions, "Completions with an error status, flushes included")                  \
    X(rnr_waits, "Times that a request found no receive posted at its peer")                    \
    X(timeouts, "Times that a request got no answer")                                           \
    X(split_requests, "Requests that the gate cut into chunks")                                 \
    X(wait_requests, "WAIT requests that the gate added")                                       \
    X(paused_qps, "Times that the gate paused a QP")                                            \
    X(resent_packets, "Request packets that were sent again")                                   \
    X(repeated_packets, "Request packets that came again, and were not executed again")         \
    X(early_packets, "Request packets that were dropped because one before them was missing")   \
    X(dropped_packets,                                                                          \
      "Packets that were dropped for want of room or, on UC and UD, of a receive")              \
    X(sent_cnps, "Congestion notices that its QPs sent")                                        \
    X(received_cnps, "Congestion notices that its QPs received")                                \
    X(undeliverable_messages,                                                                   \
      "UC and UD messages that met no ready QP on this host, or a wrong key")                   \
    X(held_ns,                                                                                  \
      "Time in which it had work ready that waited for others, a maximum rate or its gate")     \
    X(capped_ns, "On a software port, the part of that time in which a maximum rate held it")   \
    X(read_bytes, "On a real port, the payload of its READs")                                   \
    X(ip_packets, "The part of its requests that are frames of an endpoint's IP interface")     \
    X(ip_bytes, "The part of its requests' bytes that are IP packets")                          \
    X(denied_ip_packets, "IP packets that the rules denied, or that had a wrong source or header")

#define LINK_COUNTERS(X)                                                                          \
    X(sent_packets, "Packets of QPs that the kernel took")                                        \
    X(replicated_packets, "Copies of other hosts' broadcast and multicast that this host sent")   \
    X(unsent_packets, "Packets that the kernel refused, or that had no way to their peer")        \
    X(received_packets, "Packets that were read from the socket, whatever became of them")        \
    X(missed_packets, "Datagrams that the kernel dropped because the socket was full")            \
    X(refused_packets, "Packets from hosts that are not among the allowed peers")                 \
    X(malformed_packets, "Packets that were truncated, too long, or of no known kind")            \
    X(corrupt_packets, "Packets with a wrong ICRC")                                               \
    X(stray_packets, "Packets for no QP or interface that is ready, or with a wrong Q_Key")       \
    X(overflowed_packets, "Packets that were dropped because too many waited for their owner")    \
    X(forged_packets, "Packets in VXLAN from a host that does not have their network and source") \
    X(denied_packets, "Requests from other hosts that a virtual network's rules deny")            \
    X(untagged_packets, "Packets in plain VXLAN from a host that must authenticate its packets")  \
    X(wrong_tag_packets,                                                                          \
      "Packets in VXLAN that were forged, changed, or signed with another secret")                \
    X(replayed_packets,                                                                           \
      "Authentic packets in VXLAN that had come before, or were not known to be fresh")

/* The engine's busy time, by activity. The engine is idle for the rest of the time. */
#define ENGINE_COUNTERS(X)                                                        \
    X(copy_ns, "Turns that mostly moved payload")                                 \
    X(request_ns, "Turns that mostly handled requests, packets and system calls") \
    X(receive_ns, "Reading packets from the network")                             \
    X(timer_ns, "Timers: retries and maximum rates")                              \
    X(control_ns, "Control verbs and commands")

struct tenant_counters {
#define X(name, help) uint64_t name;
    TENANT_COUNTERS(X)
#undef X
};

struct link_counters {
#define X(name, help) uint64_t name;
    LINK_COUNTERS(X)
#undef X
};

struct engine_counters {
#define X(name, help) uint64_t name;
    ENGINE_COUNTERS(X)
#undef X
};

static inline void counters_add(struct tenant_counters *sum, const struct tenant_counters *more)
{
#define X(name, help) sum->name += more->name;
    TENANT_COUNTERS(X)
#undef X
}

/* Turns `counters` into the growth since `earlier`. A counter that has decreased gives zero. */
static inline void counters_subtract(struct tenant_counters *counters,
                                     const struct tenant_counters *earlier)
{
#define X(name, help) counters->name -= min_u64(earlier->name, counters->name);
    TENANT_COUNTERS(X)
#undef X
}
