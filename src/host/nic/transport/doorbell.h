/* Answering a context's doorbells is a job like any other, so ringing for nothing is paid for. */
#pragma once

#include "host/nic/port/job.h"

enum job_outcome doorbell_run(struct job *job);
