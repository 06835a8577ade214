/*
 * The table of every port that the daemon knows. The software ports come first, with the NIC's
 * indices. A real port is appended when a gate first asks for it, and no port is ever removed.
 *
 * Any thread may call these functions. An entry is complete before the atomic `count` includes it,
 * so reading a port's description needs no lock. Only a reload changes a description, under the
 * registry's lock and the governors' lock, and only its isolation mode.
 */
#pragma once

#include "config/settings.h"
#include "host/nic/verbs/directory.h"
#include "host/ports/gated_port.h"
#include "ipc/folder.h"

struct ports {
    struct nic *nic;
    const struct settings *settings;
    const struct folder *folder; /* Holds the sysfs tree of the software devices. */
    pthread_mutex_t lock;        /* Serialises adding a port, and protects `is_fv0_hidden`. */
    bool is_fv0_hidden;
    _Atomic uint64_t latency_target_ns; /* Of every port, or zero. It changes under `lock`. */
    _Atomic enum isolation isolation;   /* The daemon-wide setting. Changed under `lock`. */
    _Atomic uint32_t count;
    struct governor_thread governors;
    /*
     * The GIDs of other hosts' real ports that have a latency or rate tenant. `governors.lock`
     * protects this filter.
     */
    struct gid_filter sensitive_peers;
    struct gated_port all[LIMIT_PORTS];
};

void ports_init(struct ports *ports, struct nic *nic, const struct settings *settings,
                const struct folder *folder);

/*
 * Returns whether programs may still find the software devices. If fv0 exists only because the host
 * had no real device, the first call that finds a real device hides fv0 permanently and removes its
 * sysfs tree. Open contexts on fv0 keep working.
 */
bool ports_software_is_visible(struct ports *ports);

/* Finds or adds the port that a gate asks for. Returns its index, or a negative errno. */
int ports_get(struct ports *ports, const struct gate_request *wanted, struct reason *reason);

/* The isolation mode of every real port. */
enum isolation ports_real_isolation(const struct ports *ports);

/*
 * These give one port its mode, and every real port the mode that follows from the daemon-wide
 * setting. They tell the governors, but not the NIC. Each logs a change, and returns whether there
 * was one.
 */
bool ports_set_isolation(struct ports *ports, uint32_t index, enum isolation isolation);
bool ports_set_real_isolation(struct ports *ports, enum isolation setting);

/* Gives the target to every governor and to the NIC. Zero removes the target. */
void ports_set_latency_target(struct ports *ports, uint64_t target_ns);
