#include "host/nic/overlay/tunnel_mac.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

/* Change the version with any change to the trailer or to the challenges. */
#define PURPOSE "fairverbs tunnel v1"
#define NONCE_BYTES 12
#define BLOCK_BYTES 16

EVP_MAC_CTX *tunnel_mac_create_kdf(const struct site_secret *secret)
{
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, "AES-256-CBC", 0), OSSL_PARAM_END};
    EVP_MAC *cmac = EVP_MAC_fetch(NULL, "CMAC", NULL);
    EVP_MAC_CTX *kdf = cmac ? EVP_MAC_CTX_new(cmac) : NULL;
    uint8_t key[SITE_KEY_BYTES];
    bool is_made = kdf && site_secret_derive(secret, PURPOSE, "", 0, key) == 0 &&
                   EVP_MAC_init(kdf, key, sizeof(key), settings);

    OPENSSL_cleanse(key, sizeof(key));
    EVP_MAC_free(cmac);
    if (is_made)
        return kdf;
    EVP_MAC_CTX_free(kdf);
    return NULL;
}

/*
 * The KDF is one CMAC over fields of fixed size. HKDF would allocate, which the engine must not do.
 */
bool tunnel_mac_derive_key(EVP_MAC_CTX *kdf, const struct tunnel_direction *direction,
                           struct tunnel_key *key)
{
    uint16_t port = htobe16(direction->port);
    size_t size;

    key->incarnation = direction->incarnation;
    return EVP_MAC_init(kdf, NULL, 0, NULL) &&
           EVP_MAC_update(kdf, direction->from.raw, sizeof(direction->from)) &&
           EVP_MAC_update(kdf, direction->to.raw, sizeof(direction->to)) &&
           EVP_MAC_update(kdf, (const uint8_t *)&port, sizeof(port)) &&
           EVP_MAC_update(kdf, key->incarnation.bytes, sizeof(key->incarnation)) &&
           EVP_MAC_final(kdf, key->bytes, &size, sizeof(key->bytes));
}

/* OpenSSL's GCM calls this, and passes the `struct tunnel_mac` in place of a key schedule. */
static void encrypt_block(const unsigned char in[BLOCK_BYTES], unsigned char out[BLOCK_BYTES],
                          const void *schedule)
{
    struct tunnel_mac *mac = (struct tunnel_mac *)schedule;
    int written;

    if (!mac->has_key || !EVP_EncryptUpdate(mac->aes, out, &written, in, BLOCK_BYTES)) {
        memset(out, 0, BLOCK_BYTES);
        mac->has_key = false;
    }
}

bool tunnel_mac_init(struct tunnel_mac *mac)
{
    EVP_CIPHER *aes = EVP_CIPHER_fetch(NULL, "AES-128-ECB", NULL);

    *mac = (struct tunnel_mac){.aes = EVP_CIPHER_CTX_new()};
    mac->gcm = CRYPTO_gcm128_new(mac, encrypt_block);

    bool is_made =
        aes && mac->aes && mac->gcm && EVP_EncryptInit_ex2(mac->aes, aes, NULL, NULL, NULL);
    EVP_CIPHER_free(aes);
    return is_made;
}

void tunnel_mac_destroy(struct tunnel_mac *mac)
{
    CRYPTO_gcm128_release(mac->gcm);
    EVP_CIPHER_CTX_free(mac->aes);
    OPENSSL_cleanse(mac, sizeof(*mac));
}

/*
 * Leaves the tag in the GCM context, for the caller to read or compare. The EVP interface to GCM
 * gives the same tag, but looks up its parameters by name for each packet, which costs a tenth of a
 * sending engine's time.
 */
static bool compute_gmac(struct tunnel_mac *mac, const struct tunnel_key *key, const uint8_t *bytes,
                         uint32_t size, const struct tunnel_trailer *trailer)
{
    uint8_t nonce[NONCE_BYTES] = {0};

    if (!mac->has_key || CRYPTO_memcmp(mac->key.bytes, key->bytes, sizeof(key->bytes))) {
        mac->key = *key;
        mac->has_key = EVP_EncryptInit_ex2(mac->aes, NULL, key->bytes, NULL, NULL);
        CRYPTO_gcm128_init(mac->gcm, mac, encrypt_block);
    }
    memcpy(nonce, trailer->sequence, sizeof(trailer->sequence));
    CRYPTO_gcm128_setiv(mac->gcm, nonce, sizeof(nonce));
    return mac->has_key && CRYPTO_gcm128_aad(mac->gcm, bytes, size) == 0;
}

bool tunnel_mac_sign(struct tunnel_mac *mac, const struct tunnel_key *key, uint64_t sequence,
                     uint8_t *bytes, uint32_t size)
{
    struct tunnel_trailer trailer = {.incarnation = key->incarnation};

    memcpy(trailer.sequence, &(uint64_t){htobe64(sequence)}, sizeof(trailer.sequence));

    bool is_done = compute_gmac(mac, key, bytes, size, &trailer);
    if (is_done)
        CRYPTO_gcm128_tag(mac->gcm, trailer.tag, sizeof(trailer.tag));
    memcpy(bytes + size, &trailer, sizeof(trailer));
    return is_done;
}

bool tunnel_mac_verify(struct tunnel_mac *mac, const struct tunnel_key *key, const uint8_t *bytes,
                       uint32_t size, const struct tunnel_trailer *trailer)
{
    return compute_gmac(mac, key, bytes, size, trailer) &&
           CRYPTO_gcm128_finish(mac->gcm, trailer->tag, sizeof(trailer->tag)) == 0;
}

uint64_t tunnel_mac_sequence_of(const struct tunnel_trailer *trailer)
{
    uint64_t sequence;

    memcpy(&sequence, trailer->sequence, sizeof(sequence));
    return be64toh(sequence);
}
