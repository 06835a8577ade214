#include "services/swap/store/page_cipher.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdlib.h>

#define NONCE_BYTES 12

void page_key_draw(struct page_key *key)
{
    arc4random_buf(key->bytes, sizeof(key->bytes));
    key->nonces_used = 0;
}

struct page_ciphers *page_ciphers_create(struct page_key *key, size_t count, struct reason *reason)
{
    struct page_ciphers *ciphers = calloc(1, sizeof(*ciphers) + count * sizeof(*ciphers->each));
    EVP_CIPHER *gcm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    bool is_made = ciphers && gcm;

    while (is_made && ciphers->count < count) {
        struct page_cipher *cipher = &ciphers->each[ciphers->count++];

        *cipher = (struct page_cipher){EVP_CIPHER_CTX_new(), &key->nonces_used};
        is_made =
            cipher->context && EVP_EncryptInit_ex2(cipher->context, gcm, key->bytes, NULL, NULL);
    }
    EVP_CIPHER_free(gcm);
    if (is_made)
        return ciphers;
    reason_set(reason, 0, "cannot encrypt pages: %s",
               gcm ? "out of memory" : "OpenSSL offers no AES-256-GCM");
    page_ciphers_destroy(ciphers);
    return NULL;
}

void page_ciphers_destroy(struct page_ciphers *ciphers)
{
    for (size_t i = 0; ciphers && i < ciphers->count; i++)
        EVP_CIPHER_CTX_free(ciphers->each[i].context);
    free(ciphers);
}

/* GCM has one key schedule for both directions, so one context can both encrypt and decrypt. */
static bool transform(struct page_cipher *cipher, bool is_encrypting, const uint8_t *from,
                      uint8_t *to, struct page_seal *seal)
{
    EVP_CIPHER_CTX *context = cipher->context;
    OSSL_PARAM tag[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, seal->tag, sizeof(seal->tag)),
        OSSL_PARAM_END};
    uint8_t nonce[NONCE_BYTES] = {0};
    int size;

    memcpy(nonce, &seal->nonce, sizeof(seal->nonce));
    return EVP_CipherInit_ex2(context, NULL, NULL, nonce, is_encrypting, NULL) &&
           (is_encrypting || EVP_CIPHER_CTX_set_params(context, tag)) &&
           EVP_CipherUpdate(context, to, &size, from, SWAP_PAGE_BYTES) &&
           EVP_CipherFinal_ex(context, to, &size) &&
           (!is_encrypting || EVP_CIPHER_CTX_get_params(context, tag));
}

bool page_encrypt(struct page_cipher *cipher, const uint8_t *plaintext, uint8_t *ciphertext,
                  struct page_seal *seal)
{
    seal->nonce = atomic_fetch_add_explicit(cipher->nonces_used, 1, memory_order_relaxed);
    return transform(cipher, true, plaintext, ciphertext, seal);
}

bool page_decrypt(struct page_cipher *cipher, const uint8_t *ciphertext, uint8_t *plaintext,
                  const struct page_seal *seal)
{
    struct page_seal expected = *seal;

    if (transform(cipher, false, ciphertext, plaintext, &expected))
        return true;
    memset(plaintext, 0, SWAP_PAGE_BYTES);
    return false;
}
