#include "host/nic/tunnel_tag.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

/* Change the version with any change to the trailer or to the challenges. */
#define PURPOSE "fairverbs tunnel v1"
#define NONCE_BYTES 12

EVP_MAC_CTX *tunnel_make_deriver(const struct site_secret *secret)
{
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, "AES-256-CBC", 0), OSSL_PARAM_END};
    EVP_MAC *cmac = EVP_MAC_fetch(NULL, "CMAC", NULL);
    EVP_MAC_CTX *deriver = cmac ? EVP_MAC_CTX_new(cmac) : NULL;
    uint8_t key[SITE_KEY_BYTES];
    bool is_made = deriver && site_secret_derive(secret, PURPOSE, "", 0, key) == 0 &&
                   EVP_MAC_init(deriver, key, sizeof(key), settings);

    OPENSSL_cleanse(key, sizeof(key));
    EVP_MAC_free(cmac);
    if (is_made)
        return deriver;
    EVP_MAC_CTX_free(deriver);
    return NULL;
}

/* One CMAC over fields of fixed size. HKDF would allocate, and the engine may not. */
bool tunnel_derive(EVP_MAC_CTX *deriver, const struct tunnel_direction *direction,
                   struct tunnel_key *key)
{
    uint16_t port = htobe16(direction->port);
    size_t size;

    key->incarnation = direction->incarnation;
    return EVP_MAC_init(deriver, NULL, 0, NULL) &&
           EVP_MAC_update(deriver, direction->from.raw, sizeof(direction->from)) &&
           EVP_MAC_update(deriver, direction->to.raw, sizeof(direction->to)) &&
           EVP_MAC_update(deriver, (const uint8_t *)&port, sizeof(port)) &&
           EVP_MAC_update(deriver, key->incarnation.bytes, sizeof(key->incarnation)) &&
           EVP_MAC_final(deriver, key->bytes, &size, sizeof(key->bytes));
}

bool tagger_make(struct tagger *tagger)
{
    EVP_CIPHER *gcm = EVP_CIPHER_fetch(NULL, "AES-128-GCM", NULL);

    *tagger = (struct tagger){.gcm = EVP_CIPHER_CTX_new()};

    bool is_made = gcm && tagger->gcm && EVP_EncryptInit_ex2(tagger->gcm, gcm, NULL, NULL, NULL);
    EVP_CIPHER_free(gcm);
    return is_made;
}

void tagger_destroy(struct tagger *tagger)
{
    EVP_CIPHER_CTX_free(tagger->gcm);
    OPENSSL_cleanse(tagger, sizeof(*tagger));
}

/* Fills in the tag of a trailer that has its sequence number. */
static bool compute(struct tagger *tagger, const struct tunnel_key *key, const uint8_t *bytes,
                    uint32_t size, struct tunnel_trailer *trailer)
{
    OSSL_PARAM tag[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, trailer->tag, sizeof(trailer->tag)),
        OSSL_PARAM_END};
    bool keeps_key =
        tagger->has_key && CRYPTO_memcmp(tagger->key.bytes, key->bytes, sizeof(key->bytes)) == 0;
    uint8_t nonce[NONCE_BYTES] = {0};
    int written;

    memcpy(nonce, trailer->sequence, sizeof(trailer->sequence));
    tagger->key = *key;
    tagger->has_key =
        EVP_EncryptInit_ex2(tagger->gcm, NULL, keeps_key ? NULL : key->bytes, nonce, NULL);
    return tagger->has_key && EVP_EncryptUpdate(tagger->gcm, NULL, &written, bytes, (int)size) &&
           EVP_EncryptFinal_ex(tagger->gcm, trailer->tag, &written) &&
           EVP_CIPHER_CTX_get_params(tagger->gcm, tag);
}

bool tagger_sign(struct tagger *tagger, const struct tunnel_key *key, uint64_t sequence,
                 uint8_t *bytes, uint32_t size)
{
    struct tunnel_trailer trailer = {.incarnation = key->incarnation};

    memcpy(trailer.sequence, &(uint64_t){htobe64(sequence)}, sizeof(trailer.sequence));

    bool is_done = compute(tagger, key, bytes, size, &trailer);
    memcpy(bytes + size, &trailer, sizeof(trailer));
    return is_done;
}

bool tagger_verify(struct tagger *tagger, const struct tunnel_key *key, const uint8_t *bytes,
                   uint32_t size, const struct tunnel_trailer *trailer)
{
    struct tunnel_trailer right = *trailer;

    return compute(tagger, key, bytes, size, &right) &&
           CRYPTO_memcmp(right.tag, trailer->tag, sizeof(right.tag)) == 0;
}

uint64_t tunnel_sequence_of(const struct tunnel_trailer *trailer)
{
    uint64_t sequence;

    memcpy(&sequence, trailer->sequence, sizeof(sequence));
    return be64toh(sequence);
}
