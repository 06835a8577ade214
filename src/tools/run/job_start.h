/*
 * Prepares the start of a batch job's task. The task inherits the environment of a submission on
 * another host, and neither that environment nor the daemon may fail the task or hold it up.
 */
#pragma once

#include "abi/terms.h"

/*
 * Reads the terms of the caller's account, which stay as they are if the daemon does not answer in
 * time. Unsets each variable of ours that would make verbs fail, with a warning and a line "unset
 * NAME" on stdout.
 */
void job_start_prepare(struct terms *account);
