/*
 * The trailer that authenticates a VXLAN packet between two daemons. The trailer's tag is
 * AES-128-GMAC over the whole UDP payload before the trailer. Every use of a tunnel's key is in
 * this module. The module has no locks: each KDF and each `struct tunnel_mac` serves one thread at
 * a time.
 */
#pragma once

#include <assert.h>
#include <infiniband/verbs.h>
#include <openssl/modes.h>
#include <openssl/types.h>
#include <stdbool.h>

#include "secret/site_secret.h"

#define TUNNEL_TRAILER_BYTES 36

/* A random number that a sender chooses whenever its sequence numbers restart. */
struct incarnation {
    uint8_t bytes[12];
};

struct tunnel_trailer {
    struct incarnation incarnation;
    uint8_t sequence[8]; /* Big-endian. The sequence number is also the nonce. */
    uint8_t tag[16];
};

static_assert(sizeof(struct tunnel_trailer) == TUNNEL_TRAILER_BYTES, "it goes on the wire");

/* The scope of one key: one direction between two hosts, and one incarnation of the sender. */
struct tunnel_direction {
    union ibv_gid from, to;
    uint16_t port;
    struct incarnation incarnation;
};

struct tunnel_key {
    struct incarnation incarnation;
    uint8_t bytes[16];
};

/*
 * A GMAC context. It points to itself, so it must not be moved. It caches the last key, so using a
 * key again is faster than changing keys.
 */
struct tunnel_mac {
    EVP_CIPHER_CTX *aes;
    GCM128_CONTEXT *gcm;
    struct tunnel_key key;
    bool has_key;
};

/*
 * Each function returns NULL or false if OpenSSL fails. Only tunnel_mac_create_kdf() and
 * tunnel_mac_init() allocate.
 */

/* Returns the context from which keys are derived. Free it with EVP_MAC_CTX_free(). */
EVP_MAC_CTX *tunnel_mac_create_kdf(const struct site_secret *secret);
bool tunnel_mac_derive_key(EVP_MAC_CTX *kdf, const struct tunnel_direction *direction,
                           struct tunnel_key *key);

/* Call tunnel_mac_destroy() even if this fails. */
bool tunnel_mac_init(struct tunnel_mac *mac);
void tunnel_mac_destroy(struct tunnel_mac *mac);

/* Writes a trailer after the `size` bytes. A key must never be given a sequence number twice. */
bool tunnel_mac_sign(struct tunnel_mac *mac, const struct tunnel_key *key, uint64_t sequence,
                     uint8_t *bytes, uint32_t size);

/* Whether the tag in `trailer` is valid for the `size` bytes. */
bool tunnel_mac_verify(struct tunnel_mac *mac, const struct tunnel_key *key, const uint8_t *bytes,
                       uint32_t size, const struct tunnel_trailer *trailer);

uint64_t tunnel_mac_sequence_of(const struct tunnel_trailer *trailer);
