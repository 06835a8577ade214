/*
 * Passes a server's chunks through exec(). librdmacm never reopens a device that has failed, so a
 * server that loses its device, as when fv0's daemon restarts, executes itself again. Each chunk is
 * a memfd, which stays open. One more memfd, the handover, has a header and a record for each
 * chunk.
 */
#pragma once

#include "services/swap/server/server.h"

struct handover_header {
    uint32_t version;
    struct server_settings settings;
    struct reason problem; /* Why the last attempt to resume failed. */
};

struct handover_chunk {
    struct token client;
    uint64_t session;
    char host[INET6_ADDRSTRLEN];
    uint32_t index, size_bytes;
    int fd;
};

/* Returns the handover's descriptor, or a negative errno. */
int handover_create(const struct server_settings *settings);

/* Returns 0 or a negative errno. */
int handover_add(int handover, const struct handover_chunk *chunk);

/* Each returns whether the handover has the item. */
bool handover_read_header(int handover, struct handover_header *header);
bool handover_read_chunk(int handover, size_t index, struct handover_chunk *chunk);

/* Logs why the server cannot resume yet, unless the last attempt had the same problem. */
void handover_report(int handover, const struct reason *problem);
