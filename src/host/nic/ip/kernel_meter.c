#include "host/nic/ip/kernel_meter.h"

#include "abi/datapath.h"
#include "host/nic/port/port.h"
#include "params/marking.h"

/* An endpoint may owe what its highest possible rate sends in this time before it is slowed. */
#define FREE_DEBT_NS (2 * DATAPATH_REPORT_NS)
#define LARGEST_SLOWDOWN 10000
#define ETHERNET_PACKET_BYTES 1500

static enum job_outcome pay(struct job *job)
{
    struct kernel_meter *meter = container_of(job, struct kernel_meter, job);
    struct turn *turn = &job->tenant->port->engine->turn;

    if (turn->is_throttled) {
        turn->held_work_back = meter->owed_bytes;
        return JOB_SLEEPS;
    }

    double packets_per_byte = (double)meter->owed_packets / (double)max_u64(meter->owed_bytes, 1);
    double most_packets = max_double((double)turn->new_request_limit / WORK_PER_REQUEST, 1);
    uint64_t bytes = min_u64(meter->owed_bytes, turn->wire_limit_bytes);

    if (job->tenant->limiter.messages.rate_bps + job->tenant->account->limiter.messages.rate_bps &&
        (double)bytes * packets_per_byte > most_packets)
        bytes = max_double(most_packets / packets_per_byte, 1);
    meter->owed_bytes -= bytes;
    turn->work = WORK_PER_REQUEST;
    turn->wire_bytes = turn->requested_bytes = bytes;
    turn->requests = meter->owed_packets -
                     min_u64(meter->owed_packets,
                             (uint64_t)((double)meter->owed_bytes * packets_per_byte + 0.5));
    meter->owed_packets -= turn->requests;
    job->tenant->counters.ip_bytes += bytes;
    job->tenant->counters.ip_packets += turn->requests;
    return meter->owed_bytes ? JOB_HAS_MORE : JOB_SLEEPS;
}

void kernel_meter_init(struct kernel_meter *meter, struct port_tenant *tenant)
{
    *meter = (struct kernel_meter){.packet_bytes = ETHERNET_PACKET_BYTES};
    job_init(&meter->job, tenant, pay);
}

void kernel_meter_close(struct kernel_meter *meter)
{
    job_cancel(&meter->job);
    meter->job.tenant->account->kernel_owed_bytes += meter->owed_bytes;
}

void kernel_meter_charge(struct kernel_meter *meter, uint64_t bytes, uint64_t packets)
{
    struct job *job = &meter->job;
    uint64_t inherited = job->tenant->account->kernel_owed_bytes;

    if (!bytes && !inherited)
        return;
    job->tenant->account->kernel_owed_bytes = 0;
    meter->owed_bytes += bytes + inherited;
    meter->owed_packets += packets;
    if (packets)
        meter->packet_bytes = max_u64(bytes / packets, 1);
    job->dscps = UINT64_C(1) << (marking_clamp_traffic_class(&job->tenant->account->terms, 0) >> 2);
    if (!job->limiter)
        job_wake(job);
}

static uint64_t apply_limiter(const struct kernel_meter *meter, const struct rate_limiter *limiter,
                              uint64_t rate_bps)
{
    /* A bucket counts a message as one byte. */
    return stricter(stricter(rate_bps, limiter->bytes.rate_bps),
                    limiter->messages.rate_bps * meter->packet_bytes);
}

/* The rate that the endpoint would get with the port to itself, or zero if nothing limits that. */
static uint64_t find_ceiling_bps(const struct kernel_meter *meter)
{
    const struct job *job = &meter->job;
    const struct port *port = job->tenant->port;
    uint64_t rate_bps = port->wire_ns_per_byte ? 8 * SECOND / port->wire_ns_per_byte : 0;

    rate_bps = apply_limiter(meter, &job->tenant->limiter, rate_bps);
    rate_bps = apply_limiter(meter, &job->tenant->account->limiter, rate_bps);
    return apply_limiter(meter, &port->classes[job->run_queue ? job->run_queue->class : 0].limiter,
                         rate_bps);
}

/*
 * Above the free debt, the rate falls with the square of the debt, until the endpoint sends as fast
 * as its job pays. One report's worth of traffic then changes the rate by no more than the rate's
 * own error, so the loop cannot oscillate. The rate never reaches zero, so a flow never stalls.
 */
uint64_t kernel_meter_grant_bps(const struct kernel_meter *meter)
{
    double ceiling_bps = (double)find_ceiling_bps(meter);

    if (!ceiling_bps)
        return 0;

    double excess =
        max_double((double)meter->owed_bytes / (ceiling_bps / 8 * FREE_DEBT_NS / SECOND), 1);
    return max_double(ceiling_bps / (excess * excess), ceiling_bps / LARGEST_SLOWDOWN + 1);
}
