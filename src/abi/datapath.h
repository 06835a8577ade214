/*
 * The requests of fairverbs-datapath, the privileged helper that programs the kernel's datapath.
 * The helper sends a report, and the daemon answers it. Both are JSON documents.
 *
 * A report has these members:
 *
 *     generation   of the plan that is in force
 *     mac          the address of the helper's switch, if the switch runs
 *     problem      why a part of the plan is not in force, if that is so
 *     sent         for each endpoint's id, the [bytes, packets] sent since the last report
 *
 * An answer has `generation`, `rates`, and `plan` if the report's generation is another. `rates`
 * gives the bits a second that each endpoint may send until the next report, and leaves out the
 * endpoints that nothing limits. On a host that uses the kernel's datapath, the plan has:
 *
 *     underlay     this `host`, the UDP `port`, and all `hosts` that may send to the port
 *     networks     for each VNI, the host of each switch, by the switch's address
 *     endpoints    for each attached endpoint's id, an object with these members:
 *         name, address, vni, mtu
 *         tap          the index of the endpoint's tap device
 *         setups       counts the changes to that device
 *         peers        for each address that the kernel reaches: the `vni`, the `mac` of the
 *                      peer's switch, the number of `hops`, and the index of a `policy`
 *         policies     the requests that may go `out` to a peer, and may come `in` from the peer:
 *                      `tcp` and `udp` as arrays of [first, last] ports, and the flags `icmp`,
 *                      `other` and `all`
 *
 * On the gateway or the standby of a router's uplink, the plan has `nat`, with these members:
 *
 *     hosts, ports the addresses and the UDP ports that no packet may leave for
 *     uplinks      for each router's name: the uplink's `address` and `via`, whether this host is
 *                  the `active` gateway, and the `routes`, which are the subnets behind the router
 */
#pragma once

#include "base/clock.h"

/* The interval between reports while any endpoint has a rate. */
#define DATAPATH_REPORT_NS (20 * MILLISECOND)

/* The `handle` of REQUEST_DATAPATH. */
enum datapath_action {
    /*
     * For an operator. Makes the connection the helper's, or gives -EEXIST if the host has a
     * helper. Passes an eventfd, which the daemon signals when the plan changes.
     */
    DATAPATH_OPEN,
    DATAPATH_REPORT, /* Passes a report. The reply passes the answer. */
    DATAPATH_NETNS,  /* endpoint: an id of the plan. The reply passes its network namespace. */
    /*
     * For a relay, after it has configured its tap device. tap. The reply waits a few seconds at
     * most, until the helper has connected the namespace.
     */
    DATAPATH_TAP_READY,
};

struct datapath_tap {
    uint32_t index, mtu_bytes;
};
