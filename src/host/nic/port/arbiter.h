/*
 * The arbiter chooses the next job of a port, sets the limits of the job's turn, runs the job, and
 * charges the job's tenant for the turn. Only the engine's thread calls the arbiter.
 */
#pragma once

#include "host/nic/port/port.h"

/* Gives one turn, and advances the engine's clock past it. The port must be ready. */
void arbiter_serve(struct port *port);
