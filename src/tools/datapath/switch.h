/*
 * The switch is a network namespace of the helper's own, with a VXLAN device for each network and a
 * port for each endpoint. The VXLAN devices' socket is in the host's namespace. The switch dies
 * with the helper, so rules that nobody keeps up to date never stay in force.
 *
 * Each switch has a random MAC address, which the daemons pass on through their authenticated
 * tunnels. A switch accepts a frame only with its own address and that of the sender's switch.
 */
#pragma once

#include "base/list.h"
#include "tools/datapath/filter.h"

struct kernel_switch {
    int netns;
    struct mac_text mac;
    json_t *plan;     /* The plan that the VXLAN devices were made for. */
    json_t *failures; /* The cause for each endpoint that has no port, by the endpoint's id. */
    struct list ports;
    uint32_t next_number;
};

/* Returns NULL, with the cause, on an error. */
struct kernel_switch *switch_create(struct reason *reason);

/* Accepts NULL. */
void switch_destroy(struct kernel_switch *kernel_switch);

/*
 * Brings the switch up to date with a plan that has an "underlay", and with the daemon's "rates".
 * `socket` is the connection to the daemon. A port that fails is removed, and is tried again once
 * `failures` has been cleared. Returns 0, or a negative errno with the cause if the whole switch
 * has failed.
 */
int switch_apply(struct kernel_switch *kernel_switch, int socket, json_t *plan, const json_t *rates,
                 struct reason *reason);

/* Returns a report's "sent". */
json_t *switch_take_sent(struct kernel_switch *kernel_switch);
