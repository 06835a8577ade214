/*
 * The frames with which a daemon asks whether a service node or a gateway is working, and with
 * which that host answers. Like a challenge, a probe is a signed VXLAN frame with VNI 0, which no
 * network has. Pure functions, and the reader takes untrusted bytes.
 */
#pragma once

#include "roce/vxlan.h"

#define PROBE_MAX_NETWORKS 62
#define TUNNEL_PROBE_BYTES (VXLAN_FRAME_BYTES + 16 + 4 * PROBE_MAX_NETWORKS)

/* The networks for which a gateway cannot relay. A count above PROBE_MAX_NETWORKS means all. */
struct unready_networks {
    uint32_t count;
    uint32_t ids[PROBE_MAX_NETWORKS];
};

struct tunnel_probe {
    bool is_answer;
    struct unready_networks unready; /* Empty in a question. */
    /* In an answer, the MAC address of the host's switch if the kernel's datapath runs, or zero. */
    uint64_t switch_mac;
};

void tunnel_probe_write(const struct tunnel_probe *probe, uint8_t to[TUNNEL_PROBE_BYTES]);
bool tunnel_probe_read(const uint8_t *bytes, uint32_t size, struct tunnel_probe *probe);

void unready_networks_add(struct unready_networks *unready, uint32_t id);
bool unready_networks_include(const struct unready_networks *unready, uint32_t id);
