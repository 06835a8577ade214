/* An adapter's PCIe link. */
#pragma once

#include <stdio.h>

#include "sysfs/real_port.h"

/* All zeros for a device that has none. */
struct pcie_link {
    double gigatransfers, lanes;
    double capacity_bps; /* Of payload, each way. */
};

/* `which` is "current" or "max". */
static inline struct pcie_link pcie_read(const struct real_port *port, const char *which)
{
    struct pcie_link link;
    char name[REAL_TEXT_SIZE];

    snprintf(name, sizeof(name), "../../device/%s_link_speed", which);
    link.gigatransfers = real_port_read_number(port, name);
    snprintf(name, sizeof(name), "../../device/%s_link_width", which);
    link.lanes = real_port_read_number(port, name);

    double coding = link.gigatransfers < 8    ? 0.8
                    : link.gigatransfers < 64 ? 128 / 130.0
                                              : 242 / 256.0;
    /* The usual packet has 256 bytes of payload, and 24 around them. */
    link.capacity_bps = 1e9 * link.gigatransfers * link.lanes * coding * 256 / 280;
    return link;
}
