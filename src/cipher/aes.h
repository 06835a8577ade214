/*
 * AES-GCM and AES-CMAC on short messages, such as packets and pages. The build chooses one of two
 * implementations, which give the same bytes: aes_ipsec_mb.c, on Intel's multi-buffer crypto
 * library, or aes_openssl.c.
 *
 * One thread at a time uses a context. Only the functions that create a context allocate memory or
 * make a system call. A result of false means that the crypto library failed.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

#define AES_BLOCK_BYTES 16 /* Also the size of a tag. */
#define AES_128_KEY_BYTES 16
#define AES_256_KEY_BYTES 32

/* For messages: what can make the creation of a context fail, besides a lack of memory. */
extern const char aes_failure_cause[];

struct gcm;

/* Creates a context for keys of 128 or 256 bits. It has no key yet. Returns NULL on failure. */
struct gcm *gcm_create(size_t key_bytes);

/* Wipes the key. Accepts NULL. */
void gcm_destroy(struct gcm *gcm);

bool gcm_set_key(struct gcm *gcm, const uint8_t *key);

/* Wipes the key, and all that was computed from the key. */
void gcm_forget(struct gcm *gcm);

struct gcm_message {
    /* The IV is these eight bytes, little-endian, and then four zero bytes. */
    uint64_t nonce;
    const void *header; /* It is authenticated and not encrypted. */
    size_t header_size;
    const uint8_t *from;
    uint8_t *to;
    size_t size;
};

/* Encrypts. Two different messages must never have the same key and nonce. */
bool gcm_seal(struct gcm *gcm, const struct gcm_message *message, uint8_t tag[AES_BLOCK_BYTES]);

/* Decrypts, and returns whether the message is authentic. It writes to `to` either way. */
bool gcm_open(struct gcm *gcm, const struct gcm_message *message,
              const uint8_t tag[AES_BLOCK_BYTES]);

struct cmac;

/* Creates a context for AES-128-CMAC. Returns NULL on failure. */
struct cmac *cmac_create(void);

/* Wipes the latest key. Accepts NULL. */
void cmac_destroy(struct cmac *cmac);

/* The context keeps the key, so that using the same key again is faster. */
bool cmac_compute(struct cmac *cmac, const uint8_t key[AES_128_KEY_BYTES], const uint8_t *bytes,
                  size_t size, uint8_t tag[AES_BLOCK_BYTES]);

/* Wipes the latest key, and all that was computed from that key. */
void cmac_forget(struct cmac *cmac);

/* Compares two tags or 128-bit keys, in a time that does not depend on where they differ. */
static inline bool aes_blocks_equal(const void *a, const void *b)
{
    uint64_t x[2], y[2];

    memcpy(x, a, sizeof(x));
    memcpy(y, b, sizeof(y));

    uint64_t difference = (x[0] ^ y[0]) | (x[1] ^ y[1]);
    /* Keeps the compiler from testing each half separately. */
    __asm__("" : "+r"(difference));
    return !difference;
}
