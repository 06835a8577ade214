/*
 * The last word of an RC QP that has failed or been destroyed. If that ACK or NAK is lost, the peer
 * asks again and there is no QP to answer, so a request that was carried out would time out. For a
 * short while, the link repeats it.
 */
#pragma once

#include "host/nic/inbox.h"

#define EPITAPH_SLOTS 1024

struct link;

struct epitaph {
    uint32_t qp_number;
    uint64_t until_ns;
    struct heading heading;
    struct packet answer;
};

/* By QP number. A newer one takes the place of an older. */
struct epitaphs {
    struct epitaph slots[EPITAPH_SLOTS];
};

void epitaph_write(struct link *link, uint32_t qp_number, const struct heading *heading,
                   const struct packet *answer);
void epitaph_erase(struct link *link, uint32_t qp_number);

/* Takes a packet that no QP has taken. */
void epitaph_answer(struct link *link, const struct arrived *arrived);
