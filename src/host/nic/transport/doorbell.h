/*
 * The job that scans a context's doorbells and wakes the QPs that were rung. Doorbells are a bitmap
 * in the context page, with a summary bit for each group of words. The scan runs in the tenant's
 * own turns, so a tenant that rings needlessly pays for it. Only the engine's thread calls this.
 */
#pragma once

#include "host/nic/port/job.h"

enum job_outcome doorbell_run(struct job *job);
