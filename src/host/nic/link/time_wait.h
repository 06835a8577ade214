/*
 * TIME-WAIT for RC. When a QP fails or is destroyed, its final ACK or NAK may be lost. The peer
 * then retransmits to a QP that no longer responds, and a request that was executed would time out.
 * So for a short while the link repeats that final response.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/link/inbox.h"

#define TIME_WAIT_SLOTS 1024

struct link;

struct time_wait_entry {
    uint32_t qp_number;
    uint64_t until_ns;
    struct address_vector av;
    struct packet response;
};

/* The slots are indexed by QP number, and a newer entry replaces an older entry. */
struct time_wait_table {
    struct time_wait_entry slots[TIME_WAIT_SLOTS];
};

void time_wait_enter(struct link *link, uint32_t qp_number, const struct address_vector *av,
                     const struct packet *response);
void time_wait_cancel(struct link *link, uint32_t qp_number);

/* Repeats the final response, if an entry matches a packet that no QP has accepted. */
void time_wait_respond(struct link *link, const struct parsed_packet *parsed);
