#include "host/nic/overlay/tunnel_tag.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

/* Change the version with any change to the trailer or to the challenges. */
#define PURPOSE "fairverbs tunnel v1"
#define NONCE_BYTES 12
#define BLOCK_BYTES 16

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

/* OpenSSL's GCM calls this, with the tagger in place of a key schedule. */
static void encrypt_block(const unsigned char in[BLOCK_BYTES], unsigned char out[BLOCK_BYTES],
                          const void *schedule)
{
    struct tagger *tagger = (struct tagger *)schedule;
    int written;

    if (!tagger->has_key || !EVP_EncryptUpdate(tagger->aes, out, &written, in, BLOCK_BYTES)) {
        memset(out, 0, BLOCK_BYTES);
        tagger->has_key = false;
    }
}

bool tagger_make(struct tagger *tagger)
{
    EVP_CIPHER *aes = EVP_CIPHER_fetch(NULL, "AES-128-ECB", NULL);

    *tagger = (struct tagger){.aes = EVP_CIPHER_CTX_new()};
    tagger->gcm = CRYPTO_gcm128_new(tagger, encrypt_block);

    bool is_made = aes && tagger->aes && tagger->gcm &&
                   EVP_EncryptInit_ex2(tagger->aes, aes, NULL, NULL, NULL);
    EVP_CIPHER_free(aes);
    return is_made;
}

void tagger_destroy(struct tagger *tagger)
{
    CRYPTO_gcm128_release(tagger->gcm);
    EVP_CIPHER_CTX_free(tagger->aes);
    OPENSSL_cleanse(tagger, sizeof(*tagger));
}

/*
 * Leaves the tag to be read or compared. The EVP interface to GCM gives the same tag, but looks up
 * its parameters by name for each packet, which took a tenth of a sending engine's time.
 */
static bool absorb(struct tagger *tagger, const struct tunnel_key *key, const uint8_t *bytes,
                   uint32_t size, const struct tunnel_trailer *trailer)
{
    uint8_t nonce[NONCE_BYTES] = {0};

    if (!tagger->has_key || CRYPTO_memcmp(tagger->key.bytes, key->bytes, sizeof(key->bytes))) {
        tagger->key = *key;
        tagger->has_key = EVP_EncryptInit_ex2(tagger->aes, NULL, key->bytes, NULL, NULL);
        CRYPTO_gcm128_init(tagger->gcm, tagger, encrypt_block);
    }
    memcpy(nonce, trailer->sequence, sizeof(trailer->sequence));
    CRYPTO_gcm128_setiv(tagger->gcm, nonce, sizeof(nonce));
    return tagger->has_key && CRYPTO_gcm128_aad(tagger->gcm, bytes, size) == 0;
}

bool tagger_sign(struct tagger *tagger, const struct tunnel_key *key, uint64_t sequence,
                 uint8_t *bytes, uint32_t size)
{
    struct tunnel_trailer trailer = {.incarnation = key->incarnation};

    memcpy(trailer.sequence, &(uint64_t){htobe64(sequence)}, sizeof(trailer.sequence));

    bool is_done = absorb(tagger, key, bytes, size, &trailer);
    if (is_done)
        CRYPTO_gcm128_tag(tagger->gcm, trailer.tag, sizeof(trailer.tag));
    memcpy(bytes + size, &trailer, sizeof(trailer));
    return is_done;
}

bool tagger_verify(struct tagger *tagger, const struct tunnel_key *key, const uint8_t *bytes,
                   uint32_t size, const struct tunnel_trailer *trailer)
{
    return absorb(tagger, key, bytes, size, trailer) &&
           CRYPTO_gcm128_finish(tagger->gcm, trailer->tag, sizeof(trailer->tag)) == 0;
}

uint64_t tunnel_sequence_of(const struct tunnel_trailer *trailer)
{
    uint64_t sequence;

    memcpy(&sequence, trailer->sequence, sizeof(sequence));
    return be64toh(sequence);
}
