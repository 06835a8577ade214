/*
 * Every port that the daemon knows: the engine's, in its order, then real ones as gates name them.
 * None ever leaves. Any thread may call.
 */
#pragma once

#include "config/settings.h"
#include "host/nic/verbs/directory.h"
#include "host/ports/gated_port.h"
#include "ipc/folder.h"

struct ports {
    struct nic *nic;
    const struct settings *settings;
    const struct folder *folder; /* It holds the software devices' sysfs. */
    pthread_mutex_t lock;        /* Over adding one, and over the next field. */
    bool is_fv0_hidden;
    _Atomic uint32_t count;
    struct gid_filter sensitive_peers; /* Real ports of other hosts. It is the engine's. */
    struct gated_port all[LIMIT_PORTS];
};

void ports_init(struct ports *ports, struct nic *nic, const struct settings *settings,
                const struct folder *folder);

/*
 * Whether programs may still find the software devices. An fv0 that nobody asked for is withdrawn
 * for good, from sysfs too, by the first call that finds a real device. Its contexts go on working.
 */
bool ports_software_is_visible(struct ports *ports);

/* Finds or adds the port that a gate asks for. Returns its index, or a negative errno. */
int ports_get(struct ports *ports, const struct gate_request *wanted, struct reason *reason);

enum isolation ports_real_isolation(const struct ports *ports);
