/* The job of a QP: the work that the engine's thread does when the arbiter gives the QP a turn. */
#pragma once

#include "host/nic/port/job.h"

/* Runs the QP's transport, or flushes the QP's queues if the QP is in the error state. */
enum job_outcome qp_job_run(struct job *job);
