/*
 * The key schedule, and AES-128-GCM on packets. Keys are derived in two steps:
 *
 *   region key + (client's GID and number, region, operation)  ->  client key, in a grant
 *   client key + sender's role and incarnation                 ->  packet key
 *
 * A target derives both from the packet, so it stores no key per client. The nonce is the sender's
 * count of packets. The incarnation is random for each batch of packets, so no nonce repeats under
 * one key, even across restarts or between copies of the sender (outbox.h).
 *
 * Only the thread that owns the endpoint may use its `struct ciphers`.
 */
#pragma once

#include "cipher/aes.h"
#include "services/rma/wire.h"

#define WIPE(object) explicit_bzero(&(object), sizeof(object))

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

/* Keeps a packet key set up, because that costs more than encrypting a small packet. */
struct cipher {
    bool has_key;
    struct fv_rma_key key; /* The client's. */
    /* Whether `gcm` has the packet key that is derived from `key` and the next two fields. */
    bool has_packet_key;
    enum cipher_role sender;
    struct rma_incarnation incarnation;
    struct gcm *gcm;
    /*
     * At a target, the region generation and the binding that the key was derived from. Otherwise
     * zero.
     */
    uint64_t generation;
    struct key_binding binding;
};

/* Where incarnations come from. */
struct incarnation_source {
    /* Random for each run. It is mixed into every draw, in case the draws are of poor quality. */
    struct rma_incarnation seed;
    /* Gives numbers that no copy of this process gets, as entropy_draw() does. */
    bool (*draw)(uint64_t words[2]);
};

struct ciphers {
    struct cmac *cmac;
    struct incarnation_source source;
    struct rma_incarnation incarnation; /* The current batch's. */
    uint64_t sequence;                  /* The last nonce used. */
    bool holds_keys;                    /* ciphers_forget() has something to wipe. */
    struct cipher sealer;
    /* For opening packets: the latest key of each of our roles, class and operation. */
    struct cipher latest[ROLES][FV_RMA_CLASSES][3];
};

/* Derives a client key. Here and below, a result of false means that the crypto library failed. */
bool cipher_derive(struct cmac *cmac, const struct fv_rma_key *region_key,
                   const struct key_binding *binding, struct fv_rma_key *client_key);

/* `ciphers` must be zeroed. Call ciphers_destroy() whether or not this succeeds. */
bool ciphers_init(struct ciphers *ciphers, const struct incarnation_source *source);
void ciphers_destroy(struct ciphers *ciphers);

/* Wipes every cached key, and all state that was derived from a key. */
void ciphers_forget(struct ciphers *ciphers);

/* Returns the cipher that opens the packets of a well-formed request, under a client key. */
struct cipher *ciphers_find(struct ciphers *ciphers, enum cipher_role role,
                            const struct rma_header *request, const struct fv_rma_key *key);

/*
 * Like ciphers_find(), at a target, deriving the client key from the region's key. `generation`
 * must be unique to that region key. Returns NULL on failure.
 */
struct cipher *ciphers_find_by_region(struct ciphers *ciphers, const struct rma_packet *request,
                                      const struct fv_rma_key *region_key, uint64_t generation);

/* Draws the incarnation for the next packets. Returns false if the source has failed. */
bool ciphers_begin_batch(struct ciphers *ciphers);

/*
 * Puts the batch's incarnation and the next nonce in `header`, and writes a whole packet under a
 * client key: the header, the tag and the encrypted payload.
 */
bool ciphers_seal(struct ciphers *ciphers, const struct fv_rma_key *key, struct rma_header *header,
                  const uint8_t *payload, uint32_t size, uint8_t *packet);

/*
 * Returns whether the packet is authentic. It writes to `payload` either way, so use a scratch
 * buffer.
 */
bool ciphers_open(struct ciphers *ciphers, struct cipher *cipher, const struct rma_packet *packet,
                  uint8_t *payload);
