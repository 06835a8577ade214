/*
 * Which other hosts have members of which multicast groups. Each tells the hosts of the network as
 * a QP attaches, and again every few seconds; what is not told again is forgotten.
 */
#pragma once

#include <infiniband/verbs.h>

#include "base/clock.h"

#define AUDIENCE_SIZE 4096
#define AUDIENCE_REFRESH_NS (2 * SECOND)
/* An announcement is an empty datagram to the group, for this QP, which RoCE does not have. */
#define ANNOUNCEMENT_QPN 0

struct engine;
struct seat;

struct listening_host {
    uint32_t network;
    uint64_t until_ns;
    union ibv_gid group, host;
};

struct audience {
    uint32_t limit; /* None from here on has been used. */
    struct listening_host hosts[AUDIENCE_SIZE];
};

/* Not for the engine's thread. */
void audience_announce(struct engine *engine, const struct seat *seat, const union ibv_gid *group);
void audience_announce_all(struct engine *engine);

/* On the engine's thread. With no room it is not noted. */
void audience_note(struct audience *audience, struct listening_host heard, uint64_t now_ns);

/* The first host from `*index` on, to which it moves that; or NULL. */
const union ibv_gid *audience_next(const struct audience *audience, uint32_t network,
                                   const union ibv_gid *group, uint32_t *index, uint64_t now_ns);
