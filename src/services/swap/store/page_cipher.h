/*
 * AES-256-GCM on pages, under a random key that exists only in this host's memory.
 *
 * A server gets only the ciphertext, which is as long as the page. The nonce and the tag of a
 * page's latest write stay with the export, so no other bytes decrypt as that page: not a changed
 * copy, not another page, and not an older version.
 */
#pragma once

#include <stdatomic.h>

#include "cipher/aes.h"
#include "services/swap/protocol/protocol.h"

/* The nonce and the authentication tag of one write of one page. */
struct page_seal {
    uint64_t nonce;
    uint8_t tag[AES_BLOCK_BYTES];
};

/*
 * A key never goes without its counter, which is raised before a nonce is used. So no nonce
 * repeats, even if one process is killed and another continues with the key.
 */
struct page_key {
    uint8_t bytes[AES_256_KEY_BYTES];
    _Atomic uint64_t nonces_used; /* At a page each nanosecond, it would wrap in 584 years. */
};

/* One thread at a time uses a cipher. Ciphers that were created together share their key. */
struct page_cipher {
    struct gcm *gcm;
    _Atomic uint64_t *nonces_used;
};

struct page_ciphers {
    size_t count;
    struct page_cipher each[];
};

void page_key_draw(struct page_key *key);

/* Makes `count` ciphers, which `key` must outlast. Returns NULL, with the cause, on failure. */
struct page_ciphers *page_ciphers_create(struct page_key *key, size_t count, struct reason *reason);

/* Takes NULL. */
void page_ciphers_destroy(struct page_ciphers *ciphers);

/* Neither of the following allocates memory or makes a system call. */

/* Takes a new nonce, even for the same bytes. Returns false if the crypto library fails. */
bool page_encrypt(struct page_cipher *cipher, const uint8_t *plaintext, uint8_t *ciphertext,
                  struct page_seal *seal);

/* Returns whether `ciphertext` is the one that was sealed. If not, `plaintext` holds zeros. */
bool page_decrypt(struct page_cipher *cipher, const uint8_t *ciphertext, uint8_t *plaintext,
                  const struct page_seal *seal);
