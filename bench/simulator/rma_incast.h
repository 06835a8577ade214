/* Many senders of data to one receiver, on the simulated network. */
#pragma once

#include <stdint.h>

#define RMA_INCAST_SENDERS 64

struct rma_incast {
    double delivered; /* The part of all data packets that no queue dropped. */
    double evenness;  /* Jain's index of the senders' bytes. */
    double rate_bps;
};

/*
 * The receiver reads from every sender, or every sender writes to it. Half of them join late.
 * Returns 0 or a negative errno.
 */
int rma_incast_run(uint32_t operation, struct rma_incast *figures);
