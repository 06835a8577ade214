/*
 * The daemons that this host has tunnels to, with their keys and replay windows. Each table of
 * virtual networks gets a new keyring. The new keyring shares the remaining peers with the old
 * keyring, so a change of intent loses no packet.
 *
 * One thread at a time creates and frees keyrings. The engine's thread uses the keyring that is in
 * force without a lock, and other threads hold the overlay's `keyring_lock` to sign.
 */
#pragma once

#include <stdatomic.h>

#include "host/net/table.h"
#include "host/nic/overlay/health.h"
#include "host/nic/overlay/replay_window.h"
#include "host/nic/overlay/tunnel_mac.h"
#include "roce/vxlan.h"

/* What the most recent packets from a peer's address have shown. */
enum tunnel_state {
    TUNNEL_SILENT,
    TUNNEL_AUTHENTICATED,
    TUNNEL_WRONG_TAGS,
    TUNNEL_NO_TAGS,
};

struct tunnel_peer {
    union ibv_gid address;
    uint32_t refcount; /* The keyrings that hold the peer. */
    struct tunnel_key sending_key;
    _Atomic uint64_t next_sequence;  /* Any thread that signs takes a number. */
    _Atomic enum tunnel_state state; /* Only the engine's thread writes this. */
    /* Set by the engine when a packet fails authentication, and cleared by the reporter. */
    _Atomic bool has_unreported_failure;
    struct health health; /* If the table watches the peer. */

    /* Only the engine's thread uses the members below. */
    bool is_confirmed; /* The incarnation of `receiving_key` has answered a challenge. */
    struct tunnel_key receiving_key;
    struct vxlan_nonce challenge; /* The challenge that awaits an answer, or zero. */
    uint32_t tries_left;          /* How many more times the timer sends a challenge. */
    uint64_t challenged_ns;
    uint64_t probed_ns; /* When the peer last probed this host, or zero. */
    struct replay_window window;
};

struct keyring {
    struct site_secret secret;
    union ibv_gid host;
    uint16_t port;
    uint32_t peer_count;
    struct tunnel_peer **peers; /* Sorted by address. */

    /* Only the engine's thread uses these, once the keyring is in force. */
    EVP_MAC_CTX *kdf;
    struct tunnel_mac signer, verifier;

    struct tunnel_mac shared_signer; /* For other threads, under the overlay's `keyring_lock`. */
};

/*
 * Creates the keyring for a table that has tunnels to daemons. The secret is taken from `old`. If
 * `old` is NULL, site_secret_load() reads the secret from `secret_path`. Returns 0, or a negative
 * errno with the cause.
 */
int keyring_create(struct keyring **created, const struct net_table *table,
                   const struct keyring *old, const char *secret_path, struct reason *reason);

/* Both functions accept a NULL keyring. */
void keyring_free(struct keyring *keyring);
struct tunnel_peer *keyring_find(const struct keyring *keyring, const union ibv_gid *address);

/* Writes a trailer after a VXLAN packet of `size` bytes. If OpenSSL fails, the tag is wrong. */
static inline void keyring_sign(struct tunnel_peer *peer, struct tunnel_mac *mac, uint8_t *bytes,
                                uint32_t size)
{
    tunnel_mac_sign(mac, &peer->sending_key,
                    atomic_fetch_add_explicit(&peer->next_sequence, 1, memory_order_relaxed), bytes,
                    size);
}
