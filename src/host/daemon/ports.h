/*
 * Every port that the daemon knows: the engine's, in its order, then real ones as gates name them.
 * None ever leaves. Any thread may call.
 */
#pragma once

#include "config/settings.h"
#include "host/daemon/gated_port.h"

struct ports {
    struct engine *engine;
    const struct settings *settings;
    pthread_mutex_t lock; /* Over adding one. */
    _Atomic uint32_t count;
    struct gid_filter sensitive_peers; /* Real ports of other hosts. It is the engine's. */
    struct gated_port all[LIMIT_PORTS];
};

void ports_init(struct ports *ports, struct engine *engine, const struct settings *settings);

/* Finds or adds the port that a gate asks for. Returns its index, or a negative errno. */
int ports_get(struct ports *ports, const struct gate_request *wanted, struct reason *reason);

enum isolation ports_real_isolation(const struct ports *ports);
