/*
 * Real engines on a simulated network, on virtual time. It stands in for their sockets, their clock
 * and their random numbers, so a seed decides everything.
 *
 *     host -> its own interface -> the switch's port toward the other host -> other host
 */
#pragma once

#include "host/nic/verbs/directory.h"
#include "unit/random.h"

#define MOST_HOSTS 5

/* A queue before a wire. */
struct hop {
    uint64_t rate_bps;
    uint32_t limit_bytes; /* Beyond this it drops. Zero: no limit. */
    uint32_t mark_bytes;  /* Beyond this it marks with ECN. Zero: never. */
    uint64_t free_ns;
};

struct host {
    struct nic *nic;
    union ibv_gid address;
    struct hop out, in;
    bool is_unplugged;
    uint64_t busy_until_ns;
    struct list arrived;
    struct port_account account;
};

struct network {
    uint64_t now_ns;
    struct random random;
    uint64_t delay_ns;     /* One way. */
    uint64_t send_call_ns; /* What a call takes beyond the engine's estimate. */
    uint32_t lost_per_mille, repeated_per_mille, delayed_per_mille;
    uint64_t overflows; /* Packets that a hop has dropped. */
    /* If set, sees each packet that is sent, and returns whether it is lost. */
    bool (*packet_filter)(const struct host *from, const struct packet *packet);
    /* The same for the whole UDP payload, challenges included. */
    bool (*payload_filter)(const struct host *from, const struct address_vector *av,
                           const uint8_t *bytes, uint32_t size);
    struct host hosts[MOST_HOSTS];
    uint32_t host_count;
};

extern struct network network;

/* Every wire starts at 25 Gb/s, with no loss. */
void network_open(uint64_t seed, uint32_t host_count, bool is_ipv6);
void network_close(void);

/* Lets a microsecond pass; or, if nothing is due for longer than that, up to `most_ns`. */
void network_tick(uint64_t most_ns);

/* Hands a host any bytes, as a packet from `av`. */
void network_inject(struct host *to, uint16_t port, const struct address_vector *av,
                    const uint8_t *bytes, uint32_t size);
