/* What an uplink keeps inside, beside the packets for the intent's hosts. */
#pragma once

#include "host/net/intent.h"

#define STANDARD_VXLAN_PORT 4789

struct nat_ports {
    uint16_t ports[4];
};

/*
 * Returns the UDP ports for which no packet leaves an uplink, whatever its address. RoCE NICs and
 * the kernel's VXLAN devices trust whatever reaches their ports.
 */
static inline struct nat_ports nat_closed_ports(const struct intent *intent)
{
    return (struct nat_ports){
        {NETWORK_DEFAULT_PORT, STANDARD_VXLAN_PORT, intent->vxlan_port, intent->kernel_port}};
}
