/*
 * Converts each tenant's completed cost into its use of the port.
 *
 * A request counts as COST_PER_REQUEST against a window, but a fast device spends only the time of
 * the packet's headers on it. A share is a fraction of the port's time, so the governor finds what
 * a request really costs: the part of the link's rate that payload does not fill, divided by the
 * number of requests. An idle link inflates that figure, which therefore never exceeds
 * COST_PER_REQUEST. That constant also applies on a port that does not report its speed.
 */
#include "governor/epoch.h"

/* Rates are averaged over about this long, and over at least this many round trips. */
#define AVERAGE_NS (8 * MILLISECOND)
#define AVERAGE_RTTS 16
/* What a small RDMA WRITE occupies on an Ethernet link, apart from its payload. */
#define HEADER_BYTES 96

uint64_t service_average_ns(const struct governor *governor)
{
    return max_u64(AVERAGE_NS, AVERAGE_RTTS * governor->rtt_ns);
}

double service_link_rate(const struct governor *governor)
{
    const struct governor_settings *settings = &governor->settings;

    return stricter(settings->nic_rate_bps,
                    stricter(settings->link_rate_bps, settings->reported_rate_bps)) /
           (8.0 * SECOND);
}

void service_measure(struct governor *governor, enum direction direction)
{
    double average_ns = service_average_ns(governor);
    double spare = service_link_rate(governor), requests = 0, request_cost = COST_PER_REQUEST;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        share->rate +=
            (share->served - share->rate * governor->span_ns) / (average_ns + governor->span_ns);

        double own_requests = share->rate / (tenant->request_bytes + COST_PER_REQUEST);
        requests += own_requests;
        spare -= own_requests * tenant->request_bytes;
    }
    if (service_link_rate(governor) && requests > 0)
        request_cost = clamp_double(spare / requests, HEADER_BYTES, COST_PER_REQUEST);
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        tenant->shares[direction].use_per_cost =
            (tenant->request_bytes + request_cost) / (tenant->request_bytes + COST_PER_REQUEST);
}

double service_port_use(const struct governor *governor, enum direction direction)
{
    double use = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        use += share_use(&tenant->shares[direction]);
    return use;
}
