/*
 * The memory server. It grants chunks of registered memory to its clients, whose READs and WRITEs
 * the device then serves alone. One thread runs it.
 */
#pragma once

#include "services/adapter/address.h"
#include "services/swap/protocol/handshake.h"

struct server_settings {
    struct address listen;
    uint64_t size_bytes, quota_bytes;
    uint64_t grace_ns; /* How long a silent client keeps its chunks. */
    struct swap_secret secret;
};

/*
 * Prints a line when it is ready, and serves until SIGINT or SIGTERM. Returns 0 or a negative
 * errno. If the device fails and `restart` is not NULL, it calls `restart`, which must execute a
 * program that passes the descriptor to swap_resume(), and returns only on failure.
 */
int swap_serve(const struct server_settings *settings, void (*restart)(int handover),
               struct reason *reason);

/* Like swap_serve(), with the settings and the chunks of the server that called `restart`. */
int swap_resume(int handover, void (*restart)(int handover), struct reason *reason);
