/*
 * Real engines on a simulated network, on virtual time. The simulator replaces the engines'
 * sockets, clock and random numbers, so a seed determines everything. Everything runs on one
 * thread.
 *
 *     host -> the host's interface -> the switch's port toward the other host -> other host
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/directory.h"
#include "unit/random.h"

#define MOST_HOSTS 5

/* A queue and the wire that drains it. */
struct hop {
    uint64_t rate_bps;
    uint32_t limit_bytes; /* The hop drops packets beyond this backlog. Zero means no limit. */
    uint32_t mark_bytes; /* The hop marks packets with ECN beyond this backlog. Zero means never. */
    uint64_t free_ns;
};

struct host {
    struct nic *nic;
    union ibv_gid address;
    struct hop out, in; /* The host's interface, and the switch's port toward the host. */
    bool is_unplugged;
    uint64_t busy_until_ns;
    struct list arrived; /* Packets that wait in the host's sockets. */
    struct port_account account;
};

struct network {
    uint64_t now_ns;
    struct random random;
    uint64_t delay_ns;     /* One way. */
    uint64_t send_call_ns; /* The time of a send call, beyond the engine's estimate. */
    uint32_t lost_per_mille, repeated_per_mille, delayed_per_mille;
    uint64_t overflows; /* Packets that a hop has dropped. */
    /* If set, this sees each packet that is sent, and returns whether to drop the packet. */
    bool (*packet_filter)(const struct host *from, const struct packet *packet);
    /* As `packet_filter`, but sees the whole UDP payload, and tunnel challenges too. */
    bool (*payload_filter)(const struct host *from, const struct address_vector *av,
                           const uint8_t *bytes, uint32_t size);
    struct host hosts[MOST_HOSTS];
    uint32_t host_count;
};

extern struct network network;

/* Every wire starts at 25 Gb/s, with no loss. */
void network_open(uint64_t seed, uint32_t host_count, bool is_ipv6);
void network_close(void);

/*
 * Runs every host, and advances time by a microsecond. If nothing is due by then, advances further,
 * up to `most_ns`.
 */
void network_tick(uint64_t most_ns);

/* Delivers arbitrary bytes to a host's UDP port, as a packet from `av`. */
void network_inject(struct host *to, uint16_t port, const struct address_vector *av,
                    const uint8_t *bytes, uint32_t size);
