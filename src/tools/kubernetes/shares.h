/*
 * Turns pods' units into the daemon's policy. A pod is a bound tenant whose weight is its units. A
 * namespace is an account whose weight and minimum are the sum of its pods' units. The weights
 * divide that minimum, so each pod's part of the minimum is its own units.
 *
 * The binding files are the only record of the pods, so the agent may restart at any time.
 */
#pragma once

#include "tools/kubernetes/pod.h"

struct shares {
    const struct agent_settings *settings;
    int socket;            /* To the daemon, or -1. */
    bool are_accounts_set; /* The daemon at `socket` has every namespace's terms. */
    /* These two are the last that a daemon has given. */
    uint64_t capacity_bps;
    struct terms default_terms;
};

/*
 * Connects to the daemon if necessary, reads its capacity, and releases the pods that have ended.
 * This function and the next return 0, or a negative errno with the cause.
 */
int shares_refresh(struct shares *shares, struct reason *reason);

/* Binds the pod, unless the daemon refuses the pod's minimum. The pod may be bound already. */
int shares_admit(struct shares *shares, const struct pod *pod, struct reason *reason);

bool shares_is_bound(const struct pod *pod);
