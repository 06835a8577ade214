/*
 * A port joins one endpoint's namespace to the switch. Each function that returns an int returns 0,
 * or a negative errno with the cause.
 *
 *     the endpoint's namespace       the switch's namespace
 *     routes to peers ─► fastTAP ══ portN ─► [shaperN ══ shapedN] ─► filter ─► vxlanVNI
 *                eth0 ◄─ fastTAP ══ portN ◄───────────────────────── filter ◄─ vxlanVNI
 *
 * The tenant controls its own namespace, so what the helper adds there only steers packets. The
 * routes vanish with the veth pair, and the traffic then takes the tap device again.
 */
#pragma once

#include "tools/common/json_fields.h"
#include "tools/datapath/script.h"

#define PORT_DEVICE "port%u"
#define PORT_SHAPER_DEVICE "shaper%u"
#define PORT_SHAPED_DEVICE "shaped%u"
#define PORT_VXLAN_DEVICE "vxlan%u"
/* The switch returns a packet with this source address to have the daemon handle the packet. */
#define PORT_RETURNED_MAC "02:00:00:00:00:01"
/* No endpoint's MTU is larger, so the switch's own devices never limit a packet. */
#define PORT_SWITCH_MTU_BYTES 4096

struct port {
    uint32_t number; /* Unique in the switch. */
    int switch_netns, netns;
    const char *switch_mac;
    json_t *endpoint;  /* The plan's endpoint that is in force, or NULL. */
    uint64_t rate_bps; /* Zero while the traffic bypasses the shaper. */
    /* What portN and shapedN had received at the last report. */
    uint64_t read_bytes[2], read_packets[2];
};

/*
 * Adds the commands that bring a device up without an IPv6 link-local address. No IP stack then
 * sends or answers anything of its own on the device.
 */
void port_bring_up(struct script *script, const char *device_format, ...) PRINTF_LIKE(2);

/* Creates the port's devices, or brings the port up to date. After an error, close the port. */
int port_apply(struct port *port, json_t *endpoint, uint64_t rate_bps, struct reason *reason);

/* Removes the port's devices and rules, and closes the endpoint's namespace. */
void port_close(struct port *port);
