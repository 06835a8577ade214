#include "services/swap/store/page_cipher.h"

#include <stdlib.h>

void page_key_draw(struct page_key *key)
{
    arc4random_buf(key->bytes, sizeof(key->bytes));
    key->nonces_used = 0;
}

struct page_ciphers *page_ciphers_create(struct page_key *key, size_t count, struct reason *reason)
{
    struct page_ciphers *ciphers = calloc(1, sizeof(*ciphers) + count * sizeof(*ciphers->each));
    bool is_made = ciphers;

    while (is_made && ciphers->count < count) {
        struct page_cipher *cipher = &ciphers->each[ciphers->count++];

        *cipher = (struct page_cipher){gcm_create(sizeof(key->bytes)), &key->nonces_used};
        is_made = cipher->gcm && gcm_set_key(cipher->gcm, key->bytes);
    }
    if (is_made)
        return ciphers;
    reason_set(reason, 0, "cannot encrypt pages: no memory, or %s", aes_failure_cause);
    page_ciphers_destroy(ciphers);
    return NULL;
}

void page_ciphers_destroy(struct page_ciphers *ciphers)
{
    for (size_t i = 0; ciphers && i < ciphers->count; i++)
        gcm_destroy(ciphers->each[i].gcm);
    free(ciphers);
}

bool page_encrypt(struct page_cipher *cipher, const uint8_t *plaintext, uint8_t *ciphertext,
                  struct page_seal *seal)
{
    seal->nonce = atomic_fetch_add_explicit(cipher->nonces_used, 1, memory_order_relaxed);
    return gcm_seal(
        cipher->gcm,
        &(struct gcm_message){seal->nonce, .from = plaintext, ciphertext, SWAP_PAGE_BYTES},
        seal->tag);
}

bool page_decrypt(struct page_cipher *cipher, const uint8_t *ciphertext, uint8_t *plaintext,
                  const struct page_seal *seal)
{
    struct gcm_message page = {seal->nonce, .from = ciphertext, plaintext, SWAP_PAGE_BYTES};

    if (gcm_open(cipher->gcm, &page, seal->tag))
        return true;
    memset(plaintext, 0, SWAP_PAGE_BYTES);
    return false;
}
