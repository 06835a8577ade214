/*
 * Counts the IP traffic that the kernel's datapath carries towards a tenant's share and maximum
 * rates. The helper reports what an endpoint has sent, and those bytes become a debt. A job of the
 * tenant pays the debt in ordinary turns, which move nothing. So the port's one fair queue and the
 * tenant's one token bucket decide how fast the debt falls, and the debt decides the rate that the
 * helper may let through next.
 *
 * Only the engine's thread calls these functions, apart from kernel_meter_init().
 */
#pragma once

#include "host/nic/port/job.h"

struct kernel_meter {
    struct job job;
    uint64_t owed_bytes, owed_packets;
    /* The mean of the last report. A large packet of segmentation offload is one message. */
    uint64_t packet_bytes;
};

void kernel_meter_init(struct kernel_meter *meter, struct port_tenant *tenant);

/* Leaves the debt to the account's next meter, so that attaching again gains nothing. */
void kernel_meter_close(struct kernel_meter *meter);

/* Adds to the debt. */
void kernel_meter_charge(struct kernel_meter *meter, uint64_t bytes, uint64_t packets);

/* Returns the rate that the endpoint may have until the next report, or zero for no limit. */
uint64_t kernel_meter_grant_bps(const struct kernel_meter *meter);
