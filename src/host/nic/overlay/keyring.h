/*
 * The daemons that this host has tunnels to, with their keys. Each table gets a new keyring, which
 * shares the peers that remain with the former keyring, so a change of intent loses no packet.
 */
#pragma once

#include <stdatomic.h>

#include "host/net/table.h"
#include "host/nic/overlay/replay_window.h"
#include "host/nic/overlay/tunnel_mac.h"
#include "roce/vxlan.h"

/* What the latest packets from a peer's address have shown. */
enum tunnel_state {
    TUNNEL_SILENT,
    TUNNEL_AUTHENTICATED,
    TUNNEL_WRONG_TAGS,
    TUNNEL_NO_TAGS,
};

struct tunnel_peer {
    union ibv_gid address;
    uint32_t refcount; /* That hold it. */
    struct tunnel_key sending_key;
    _Atomic uint64_t next_sequence;
    _Atomic enum tunnel_state state; /* The engine writes it. */
    _Atomic bool has_unreported_failure;

    /* The rest is the engine's. */
    bool is_confirmed; /* The incarnation of `receiving_key` has answered a challenge. */
    struct tunnel_key receiving_key;
    struct vxlan_nonce challenge; /* Zero: none is out. */
    uint32_t tries_left;
    uint64_t challenged_ns;
    struct replay_window window;
};

struct keyring {
    struct site_secret secret;
    union ibv_gid host;
    uint16_t port;
    uint32_t peer_count;
    struct tunnel_peer **peers; /* By address. */

    /* The engine's, once the keyring is in force. */
    EVP_MAC_CTX *kdf;
    struct tunnel_mac signer, verifier;

    struct tunnel_mac shared_signer; /* For other threads, under the overlay's `keyring_lock`. */
};

/*
 * Makes the keyring of a table that has tunnels to daemons. The secret is that of `former`, or if
 * `former` is NULL is read as site_secret_load() reads `secret_path`. Returns 0, or a negative
 * errno with the cause. One thread at a time makes and frees keyrings.
 */
int keyring_create(struct keyring **created, const struct net_table *table,
                   const struct keyring *old, const char *secret_path, struct reason *reason);

/* Each of these two takes NULL for the keyring. */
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
