/*
 * The HTTP server for /metrics and /healthz. libmicrohttpd runs it on one thread with non-blocking
 * sockets, so a slow client delays nobody. Only that thread uses the cached page while the server
 * runs.
 */
#pragma once

#include "host/policy/registry.h"

/* Zeroed memory is an exporter that was never started. */
struct exporter {
    struct registry *registry;
    struct MHD_Daemon *server;
    struct MHD_Response *page; /* The cached metrics page, or NULL. */
    uint64_t page_ns;          /* When the page was written. */
};

/* Does nothing if `wanted` has no port. Returns 0, or a negative errno with the cause. */
int exporter_start(struct exporter *exporter, struct registry *registry,
                   const struct udp_address *wanted, struct reason *reason);
void exporter_stop(struct exporter *exporter);
