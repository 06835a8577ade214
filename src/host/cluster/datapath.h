/*
 * What the daemon knows of the privileged helper that programs the kernel's datapath: whether the
 * helper is connected, and how far the helper has followed the daemon. Any thread but the engine's
 * may call these functions. Their lock is a leaf.
 */
#pragma once

#include <pthread.h>

#include "host/nic/overlay/overlay.h"

struct datapath {
    pthread_mutex_t lock;
    pthread_cond_t has_progressed;
    int wake_fd;         /* The helper's eventfd, or -1 without a helper. */
    uint64_t generation; /* Counts the changes that may alter the helper's plan. */
    uint64_t applied;    /* The generation that the helper has put in force. */
    struct reason problem;
};

#define DATAPATH_INITIALIZER                                                     \
    {                                                                            \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, -1, .generation = 1 \
    }

/* Registers a helper, and takes over its eventfd. Returns false if the host has a helper. */
bool datapath_connect(struct datapath *datapath, int wake_fd);
void datapath_disconnect(struct datapath *datapath);
bool datapath_has_helper(struct datapath *datapath);

/* Call this after a change that the helper must follow. */
void datapath_notify(struct datapath *datapath);

/* Waits until any helper has followed every earlier change, but for a few seconds at most. */
void datapath_await(struct datapath *datapath);

/* Records a report of the helper, and returns the current generation. */
uint64_t datapath_record(struct datapath *datapath, uint64_t applied, const char *problem);

/* Returns the MAC address of a peer's switch, or zero unless the peer's helper runs. */
uint64_t datapath_switch_of(const struct overlay *overlay, const struct net_peer *peer);

/*
 * Returns the helper's `problem`. If this host uses the kernel's datapath, also returns `hosts`:
 * this host and the peers in `view` that use the datapath too, each with whether its helper runs.
 */
json_t *datapath_describe(struct datapath *datapath, struct overlay *overlay, const json_t *view);
