/* An RMA incast on the simulated network: many senders of data and one receiver. */
#pragma once

#include <stdint.h>

#define RMA_INCAST_SENDERS 64

struct rma_incast {
    double delivered; /* The fraction of data packets that no queue dropped. */
    double fairness;  /* Jain's index of the senders' bytes. */
    double rate_bps;
};

/*
 * With FV_RMA_READ the receiver reads from every sender, and with FV_RMA_WRITE every sender writes
 * to the receiver. Half of the senders join late. Returns 0 or a negative errno.
 */
int rma_incast_run(uint32_t operation, struct rma_incast *figures);
