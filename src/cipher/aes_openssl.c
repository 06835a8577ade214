/* aes.h on OpenSSL. */
#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "cipher/aes.h"

const char aes_failure_cause[] = "OpenSSL offers no AES-GCM or CMAC";

/* OpenSSL wipes a context only when freeing it, so a key is forgotten by setting this key. */
static const uint8_t no_key[AES_256_KEY_BYTES];

/* GCM has one key schedule for both directions, so one context can both encrypt and decrypt. */
struct gcm {
    EVP_CIPHER_CTX *context;
};

struct gcm *gcm_create(size_t key_bytes)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(
        NULL, key_bytes == AES_128_KEY_BYTES ? "AES-128-GCM" : "AES-256-GCM", NULL);
    struct gcm *gcm = cipher ? malloc(sizeof(*gcm)) : NULL;
    bool is_made = gcm && (gcm->context = EVP_CIPHER_CTX_new()) &&
                   EVP_EncryptInit_ex2(gcm->context, cipher, NULL, NULL, NULL);

    EVP_CIPHER_free(cipher);
    if (is_made)
        return gcm;
    gcm_destroy(gcm);
    return NULL;
}

void gcm_destroy(struct gcm *gcm)
{
    if (gcm)
        EVP_CIPHER_CTX_free(gcm->context);
    free(gcm);
}

bool gcm_set_key(struct gcm *gcm, const uint8_t *key)
{
    return EVP_CipherInit_ex2(gcm->context, NULL, key, NULL, -1, NULL);
}

void gcm_forget(struct gcm *gcm)
{
    EVP_CipherInit_ex2(gcm->context, NULL, no_key, no_key, -1, NULL);
}

static bool transform(struct gcm *gcm, bool is_sealing, const struct gcm_message *message,
                      void *tag)
{
    EVP_CIPHER_CTX *context = gcm->context;
    OSSL_PARAM tags[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, AES_BLOCK_BYTES),
                         OSSL_PARAM_END};
    const uint64_t iv[2] = {htole64(message->nonce)};
    uint8_t rest[AES_BLOCK_BYTES];
    int size;

    return EVP_CipherInit_ex2(context, NULL, NULL, (const uint8_t *)iv, is_sealing, NULL) &&
           (is_sealing || EVP_CIPHER_CTX_set_params(context, tags)) &&
           (!message->header_size ||
            EVP_CipherUpdate(context, NULL, &size, message->header, (int)message->header_size)) &&
           (!message->size ||
            EVP_CipherUpdate(context, message->to, &size, message->from, (int)message->size)) &&
           EVP_CipherFinal_ex(context, rest, &size) &&
           (!is_sealing || EVP_CIPHER_CTX_get_params(context, tags));
}

bool gcm_seal(struct gcm *gcm, const struct gcm_message *message, uint8_t tag[AES_BLOCK_BYTES])
{
    return transform(gcm, true, message, tag);
}

bool gcm_open(struct gcm *gcm, const struct gcm_message *message,
              const uint8_t tag[AES_BLOCK_BYTES])
{
    return transform(gcm, false, message, (void *)tag);
}

struct cmac {
    EVP_MAC_CTX *context;
    uint8_t key[AES_128_KEY_BYTES];
    bool has_key;
};

struct cmac *cmac_create(void)
{
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, "AES-128-CBC", 0), OSSL_PARAM_END};
    EVP_MAC *mac = EVP_MAC_fetch(NULL, "CMAC", NULL);
    struct cmac *cmac = mac ? calloc(1, sizeof(*cmac)) : NULL;
    bool is_made = cmac && (cmac->context = EVP_MAC_CTX_new(mac)) &&
                   EVP_MAC_CTX_set_params(cmac->context, settings);

    EVP_MAC_free(mac);
    if (is_made)
        return cmac;
    cmac_destroy(cmac);
    return NULL;
}

void cmac_destroy(struct cmac *cmac)
{
    if (!cmac)
        return;
    EVP_MAC_CTX_free(cmac->context);
    explicit_bzero(cmac, sizeof(*cmac));
    free(cmac);
}

bool cmac_compute(struct cmac *cmac, const uint8_t key[AES_128_KEY_BYTES], const uint8_t *bytes,
                  size_t size, uint8_t tag[AES_BLOCK_BYTES])
{
    bool is_new = !cmac->has_key || !aes_blocks_equal(cmac->key, key);

    memcpy(cmac->key, key, sizeof(cmac->key));
    cmac->has_key =
        EVP_MAC_init(cmac->context, is_new ? key : NULL, is_new ? sizeof(cmac->key) : 0, NULL);
    return cmac->has_key && EVP_MAC_update(cmac->context, bytes, size) &&
           EVP_MAC_final(cmac->context, tag, &size, AES_BLOCK_BYTES);
}

void cmac_forget(struct cmac *cmac)
{
    EVP_MAC_init(cmac->context, no_key, sizeof(cmac->key), NULL);
    explicit_bzero(cmac->key, sizeof(cmac->key));
    cmac->has_key = false;
}
