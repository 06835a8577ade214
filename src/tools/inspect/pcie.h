/* Reads the speed and the width of an adapter's PCIe link from sysfs. */
#pragma once

#include <stdio.h>

#include "sysfs/real_port.h"

/* All zeros for a device that has no PCIe link. */
struct pcie_link {
    double gigatransfers, lanes;
    double capacity_bps; /* The payload rate in each direction. */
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

    /* The efficiency of 8b/10b coding, of 128b/130b from PCIe 3, and of flits from PCIe 6. */
    double coding = link.gigatransfers < 8    ? 0.8
                    : link.gigatransfers < 64 ? 128 / 130.0
                                              : 242 / 256.0;
    /* A typical TLP has 256 bytes of payload and 24 bytes of overhead. */
    link.capacity_bps = 1e9 * link.gigatransfers * link.lanes * coding * 256 / 280;
    return link;
}
