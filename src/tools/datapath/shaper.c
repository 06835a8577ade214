#include "tools/datapath/shaper.h"

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tools/datapath/script.h"
#include "tools/netlink/netlink.h"

#define CLASS TC_H_MAKE(1 << 16, 1)
#define BURST_NS (2 * MILLISECOND)
#define SCHEDULER_TICK_NS 64

/*
 * HTB sends a packet of any size and then waits, whereas TBF would cut up the large packets of TCP
 * segmentation offload, or would block on a queued packet after its burst has been lowered.
 */
int shaper_create(const struct port *port, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_TC, port->switch_netns);
    uint32_t number = port->number;

    script_add(&script, "qdisc add dev " PORT_SHAPER_DEVICE " root handle 1: htb default 1",
               number);
    script_add(&script, "class add dev " PORT_SHAPER_DEVICE " classid 1:1 htb rate 1mbit", number);
    script_add(&script, "qdisc add dev " PORT_SHAPER_DEVICE " parent 1:1 bfifo limit 1m", number);
    return script_run(&script, NULL, reason);
}

/* The rate changes many times a second, which is too often to start tc. */
static int change_class(const char *device, uint64_t bytes_per_s, struct reason *reason)
{
    struct netlink_buffer buffer;
    struct nlmsghdr *request = netlink_begin(&buffer, RTM_NEWTCLASS);
    struct tcmsg *class = mnl_nlmsg_put_extra_header(request, sizeof(*class));
    struct tc_ratespec rate = {.linklayer = TC_LINKLAYER_ETHERNET,
                               .rate = min_u64(bytes_per_s, UINT32_MAX)};
    uint32_t burst = BURST_NS / SCHEDULER_TICK_NS;
    struct tc_htb_opt parameters = {rate, rate, burst, burst, .quantum = 64 * KIB};

    *class = (struct tcmsg){.tcm_ifindex = (int)if_nametoindex(device), .tcm_handle = CLASS};

    struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);
    mnl_attr_put(request, TCA_HTB_PARMS, sizeof(parameters), &parameters);
    mnl_attr_put_u64(request, TCA_HTB_RATE64, bytes_per_s);
    mnl_attr_put_u64(request, TCA_HTB_CEIL64, bytes_per_s);
    mnl_attr_nest_end(request, options);
    return netlink_call(NETLINK_ROUTE, request, reason);
}

int shaper_set_rate(struct port *port, uint64_t rate_bps, struct reason *reason)
{
    char device[IF_NAMESIZE];
    int error = 0;

    snprintf(device, sizeof(device), PORT_SHAPER_DEVICE, port->number);
    if (rate_bps && rate_bps != port->rate_bps &&
        !(error = namespace_enter(port->switch_netns, reason)))
        error = change_class(device, (rate_bps + 7) / 8, reason);
    namespace_leave();
    port->rate_bps = rate_bps;
    return error;
}

json_t *shaper_read_counters(int netns)
{
    FILE *file = namespace_enter(netns, &(struct reason){0}) ? NULL : fopen("/proc/net/dev", "re");

    namespace_leave();
    if (!file)
        return NULL;

    json_t *counters = json_object();
    for (char line[512], *rest; fgets(line, sizeof(line), file);) {
        if (!(rest = strchr(line, ':')))
            continue;
        *rest++ = '\0';

        json_int_t bytes = strtoll(rest, &rest, 10), packets = strtoll(rest, NULL, 10);
        json_object_set_new(counters, line + strspn(line, " "), json_pack("[II]", bytes, packets));
    }
    fclose(file);
    return counters;
}

static uint64_t take(const json_t *counter, uint64_t *last)
{
    uint64_t before = *last;

    *last = json_integer_value(counter);
    return *last - before;
}

/* Packets that wait in the shaper, or that the shaper has dropped, have not been sent. */
json_t *shaper_take_sent(struct port *port, const json_t *counters)
{
    char names[2][IF_NAMESIZE];
    uint64_t bytes[2], packets[2];

    snprintf(names[false], IF_NAMESIZE, PORT_DEVICE, port->number);
    snprintf(names[true], IF_NAMESIZE, PORT_SHAPED_DEVICE, port->number);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const json_t *device = json_object_get(counters, names[i]);

        if (!device)
            return NULL;
        bytes[i] = take(json_array_get(device, 0), &port->read_bytes[i]);
        packets[i] = take(json_array_get(device, 1), &port->read_packets[i]);
    }

    bool is_shaped = port->rate_bps;
    return bytes[is_shaped]
               ? json_pack("[II]", (json_int_t)bytes[is_shaped], (json_int_t)packets[is_shaped])
               : NULL;
}
