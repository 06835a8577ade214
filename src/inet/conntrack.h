/*
 * Remembers recent flows, so that the replies to an allowed request can pass where the rules would
 * deny them. The table has a fixed size, and a new flow replaces the least recently used flow of
 * its set. The caller serializes access, and passes in the time.
 */
#pragma once

#include "abi/network.h"

#define CONNTRACK_SETS 1024
#define CONNTRACK_WAYS 4

/* A flow in the direction of its request. The struct has no padding, so keys compare as bytes. */
struct conntrack_key {
    union ibv_gid from, to;
    uint32_t from_id, to_id; /* Ports, QP numbers, or whatever else tells flows apart. */
    uint64_t kind;           /* The caller's number for the protocol. */
};

struct conntrack_entry {
    struct conntrack_key key;
    uint64_t used_ns, until_ns;
    uint32_t generation; /* For the caller: the rules that have allowed the flow. */
};

/* Zeroed memory is an empty table. */
struct conntrack {
    uint64_t seed; /* Random, so that a peer cannot choose which flows its own flows replace. */
    struct conntrack_entry sets[CONNTRACK_SETS][CONNTRACK_WAYS];
};

static inline struct conntrack_key conntrack_reverse(const struct conntrack_key *key)
{
    return (struct conntrack_key){key->to, key->from, key->to_id, key->from_id, key->kind};
}

/* Returns NULL if the flow is unknown or has expired. */
struct conntrack_entry *conntrack_find(struct conntrack *table, const struct conntrack_key *key,
                                       uint64_t now_ns);

/*
 * Finds or adds the flow, and keeps the flow for `life_ns` from now. A new entry's generation is 0.
 */
struct conntrack_entry *conntrack_keep(struct conntrack *table, const struct conntrack_key *key,
                                       uint64_t now_ns, uint64_t life_ns);
