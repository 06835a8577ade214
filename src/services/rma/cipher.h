/*
 * The key schedule, and AES-128-GCM on packets. A region's key gives a client's, and that a key for
 * each role and incarnation, under which the sender only counts: so no nonce is used twice.
 */
#pragma once

#include <openssl/crypto.h>
#include <openssl/types.h>

#include "services/rma/wire.h"

#define WIPE(object) OPENSSL_cleanse(&(object), sizeof(object))

/* What a client's key is bound to. It has no padding. */
struct claim {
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

/* The latest key of one role, class and operation. Keying costs more than a small packet does. */
struct cipher {
    enum cipher_role role;
    bool has_key;
    struct fv_rma_key key;
    struct keyed_context sealer, opener;
    /* At a target, whence the key came. Zero: not from a region. */
    uint64_t generation;
    struct claim claim;
};

struct ciphers {
    EVP_MAC_CTX *cmac;
    struct rma_incarnation incarnation;
    uint64_t sequence;
    bool holds_keys;
    struct cipher latest[ROLES][FV_RMA_CLASSES][3];
};

/* For cipher_derive(). NULL on failure; free it with EVP_MAC_CTX_free(). */
EVP_MAC_CTX *cipher_create_cmac(void);

/* Every function that returns a bool fails if OpenSSL does. */
bool cipher_derive(EVP_MAC_CTX *cmac, const struct fv_rma_key *region_key,
                   const struct claim *claim, struct fv_rma_key *client_key);

/* On zeroed memory. Call ciphers_destroy() either way. */
bool ciphers_init(struct ciphers *ciphers, struct rma_incarnation incarnation);
void ciphers_destroy(struct ciphers *ciphers);

/* Wipes every key, and all that was made from one. */
void ciphers_forget(struct ciphers *ciphers);

/* The cipher for the packets of a well-formed request, under a client's key. */
struct cipher *ciphers_find(struct ciphers *ciphers, enum cipher_role role,
                            const struct rma_header *request, const struct fv_rma_key *key);

/* The same at a target, by a region's key. No two have had one `generation`. NULL on failure. */
struct cipher *ciphers_find_by_region(struct ciphers *ciphers, const struct rma_packet *request,
                                      const struct fv_rma_key *region_key, uint64_t generation);

/* Writes a whole packet, with the next nonce. */
bool ciphers_seal(struct ciphers *ciphers, struct cipher *cipher, struct rma_header header,
                  const uint8_t *payload, uint32_t size, uint8_t *packet);

/* Whether the packet is authentic. Either way it writes to `payload`, which must be scratch. */
bool ciphers_open(struct ciphers *ciphers, struct cipher *cipher, const struct rma_packet *packet,
                  uint8_t *payload);
