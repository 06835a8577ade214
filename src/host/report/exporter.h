/* The HTTP server for /metrics and /healthz. It has one thread, on which no client can block. */
#pragma once

#include "host/policy/registry.h"

/* Zeroed memory is one that was never started. */
struct exporter {
    struct registry *registry;
    struct MHD_Daemon *server;
    struct MHD_Response *page; /* The last, which serves again while it is fresh. */
    uint64_t page_ns;
};

/* Does nothing if the settings name no address. Returns 0, or a negative errno with the cause. */
int exporter_start(struct exporter *exporter, struct registry *registry,
                   const struct udp_address *wanted, struct reason *reason);
void exporter_stop(struct exporter *exporter);
