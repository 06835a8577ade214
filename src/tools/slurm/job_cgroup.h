/* Finds the cgroup that Slurm has made for a job. The module has no state. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Gives the cgroup of the job that a task belongs to. Returns false if the task is in none. */
bool job_cgroup_find(pid_t task, char path[PATH_MAX]);
