/*
 * The key schedule, and AES-128-GCM on packets. Keys are derived in two steps:
 *
 *   region key + (client's GID and number, region, operation)  ->  client key, in a grant
 *   client key + sender's role and incarnation                 ->  packet key
 *
 * A target derives both from the packet, so it stores no key per client. The nonce is the sender's
 * count of packets. The incarnation is random for each run, so no nonce repeats under one key, even
 * across restarts.
 *
 * Only the thread that owns the endpoint may use its `struct ciphers`.
 */
#pragma once

#include <openssl/crypto.h>
#include <openssl/types.h>

#include "services/rma/wire.h"

#define WIPE(object) OPENSSL_cleanse(&(object), sizeof(object))

/* What a client's key is bound to. It has no padding. */
struct key_binding {
    uint8_t gid[16];
    uint64_t client;
    uint32_t region, operation;
};

enum cipher_role {
    ROLE_INITIATOR,
    ROLE_TARGET,
    ROLES,
};

struct keyed_context {
    EVP_CIPHER_CTX *context;
    bool is_keyed;
    struct rma_incarnation incarnation; /* The sender's. */
};

/*
 * Caches the latest client key of one role, class and operation, because setting up a key costs
 * more than encrypting a small packet.
 */
struct cipher {
    enum cipher_role role;
    bool has_key;
    struct fv_rma_key key;
    struct keyed_context sealer, opener;
    /*
     * At a target, the region generation and the binding that the key was derived from. Otherwise
     * zero.
     */
    uint64_t generation;
    struct key_binding binding;
};

struct ciphers {
    EVP_MAC_CTX *cmac;
    struct rma_incarnation incarnation;
    uint64_t sequence; /* The last nonce used. */
    bool holds_keys;   /* ciphers_forget() has something to wipe. */
    struct cipher latest[ROLES][FV_RMA_CLASSES][3];
};

/* For cipher_derive(). NULL on failure; free it with EVP_MAC_CTX_free(). */
EVP_MAC_CTX *cipher_create_cmac(void);

/* Derives a client key. Here and below, a result of false means that OpenSSL failed. */
bool cipher_derive(EVP_MAC_CTX *cmac, const struct fv_rma_key *region_key,
                   const struct key_binding *binding, struct fv_rma_key *client_key);

/* `ciphers` must be zeroed. Call ciphers_destroy() whether or not this succeeds. */
bool ciphers_init(struct ciphers *ciphers, struct rma_incarnation incarnation);
void ciphers_destroy(struct ciphers *ciphers);

/* Wipes every cached key, and all state that was derived from a key. */
void ciphers_forget(struct ciphers *ciphers);

/* Returns the cipher for the packets of a well-formed request, under a client key. */
struct cipher *ciphers_find(struct ciphers *ciphers, enum cipher_role role,
                            const struct rma_header *request, const struct fv_rma_key *key);

/*
 * Like ciphers_find(), at a target, deriving the client key from the region's key. `generation`
 * must be unique to that region key. Returns NULL on failure.
 */
struct cipher *ciphers_find_by_region(struct ciphers *ciphers, const struct rma_packet *request,
                                      const struct fv_rma_key *region_key, uint64_t generation);

/* Writes a whole packet: the header with the next nonce, the tag and the encrypted payload. */
bool ciphers_seal(struct ciphers *ciphers, struct cipher *cipher, struct rma_header header,
                  const uint8_t *payload, uint32_t size, uint8_t *packet);

/*
 * Returns whether the packet is authentic. It writes to `payload` either way, so use a scratch
 * buffer.
 */
bool ciphers_open(struct ciphers *ciphers, struct cipher *cipher, const struct rma_packet *packet,
                  uint8_t *payload);
