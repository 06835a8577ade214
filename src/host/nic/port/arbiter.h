/*
 * The arbiter sets the limits of a chosen job's turn, runs the job, and
 * charges the job's tenant for the turn. Only the engine's thread calls the arbiter.
 */
#pragma once

#include "host/nic/port/run_queues.h"

/*
 * Gives the chosen job one turn, and advances the engine's clock past the turn. The port must be
 * ready. Returns the engine's time that the turn is charged for.
 */
uint64_t arbiter_serve(struct port *port, struct run_queues_choice choice);
