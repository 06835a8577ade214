#include "services/rma/cipher.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

/*
 * A sender changes incarnation after this many packets, which keeps each key far from GCM's limits.
 */
#define PACKETS_PER_KEY (UINT64_C(1) << 24)
#define NONCE_BYTES 12

static const struct fv_rma_key no_key;

EVP_MAC_CTX *cipher_create_cmac(void)
{
    EVP_MAC *mac = EVP_MAC_fetch(NULL, "CMAC", NULL);
    EVP_MAC_CTX *cmac = mac ? EVP_MAC_CTX_new(mac) : NULL;
    OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, "AES-128-CBC", 0), OSSL_PARAM_END};

    EVP_MAC_free(mac);
    if (cmac && EVP_MAC_CTX_set_params(cmac, settings))
        return cmac;
    EVP_MAC_CTX_free(cmac);
    return NULL;
}

/*
 * NIST SP 800-108 in counter mode, for one block. OpenSSL's KBKDF gives the same result, but
 * allocates.
 */
static bool derive(EVP_MAC_CTX *cmac, const struct fv_rma_key *key, const char label[8],
                   const void *context, size_t size, struct fv_rma_key *derived)
{
    uint8_t input[4 + 8 + sizeof(struct key_binding) + 4] = {[3] = 1};

    memcpy(input + 4, label, 8);
    memcpy(input + 4 + 8, context, size);
    input[4 + 8 + size + 3] = 8 * sizeof(*derived);
    return EVP_MAC_init(cmac, key->bytes, sizeof(*key), NULL) &&
           EVP_MAC_update(cmac, input, 4 + 8 + size + 4) &&
           EVP_MAC_final(cmac, derived->bytes, &size, sizeof(*derived));
}

bool cipher_derive(EVP_MAC_CTX *cmac, const struct fv_rma_key *region_key,
                   const struct key_binding *binding, struct fv_rma_key *client_key)
{
    return derive(cmac, region_key, "fvrma1c", binding, sizeof(*binding), client_key);
}

static struct cipher *cipher_at(struct ciphers *ciphers, size_t index)
{
    size_t operations = ARRAY_SIZE(ciphers->latest[0][0]), row = index / operations;

    return &ciphers->latest[row / FV_RMA_CLASSES][row % FV_RMA_CLASSES][index % operations];
}

#define CIPHER_COUNT (sizeof(((struct ciphers *)0)->latest) / sizeof(struct cipher))

bool ciphers_init(struct ciphers *ciphers, struct rma_incarnation incarnation)
{
    EVP_CIPHER *gcm = EVP_CIPHER_fetch(NULL, "AES-128-GCM", NULL);
    bool is_made = gcm && (ciphers->cmac = cipher_create_cmac());

    ciphers->incarnation = incarnation;
    for (size_t i = 0; is_made && i < CIPHER_COUNT; i++) {
        struct cipher *cipher = cipher_at(ciphers, i);

        cipher->role = i < CIPHER_COUNT / ROLES ? ROLE_INITIATOR : ROLE_TARGET;
        is_made = (cipher->sealer.context = EVP_CIPHER_CTX_new()) &&
                  (cipher->opener.context = EVP_CIPHER_CTX_new()) &&
                  EVP_EncryptInit_ex2(cipher->sealer.context, gcm, NULL, NULL, NULL) &&
                  EVP_DecryptInit_ex2(cipher->opener.context, gcm, NULL, NULL, NULL);
    }
    EVP_CIPHER_free(gcm);
    return is_made;
}

void ciphers_destroy(struct ciphers *ciphers)
{
    for (size_t i = 0; i < CIPHER_COUNT; i++) {
        EVP_CIPHER_CTX_free(cipher_at(ciphers, i)->sealer.context);
        EVP_CIPHER_CTX_free(cipher_at(ciphers, i)->opener.context);
    }
    EVP_MAC_CTX_free(ciphers->cmac);
    WIPE(*ciphers);
}

static void unkey(struct cipher *cipher)
{
    cipher->has_key = cipher->sealer.is_keyed = cipher->opener.is_keyed = false;
    cipher->generation = 0;
}

/* OpenSSL wipes a context only when freeing it, so each context is overwritten with a zero key. */
void ciphers_forget(struct ciphers *ciphers)
{
    for (size_t i = 0; i < CIPHER_COUNT; i++) {
        struct cipher *cipher = cipher_at(ciphers, i);

        if (!cipher->has_key)
            continue;
        unkey(cipher);
        WIPE(cipher->key);
        EVP_CipherInit_ex2(cipher->sealer.context, NULL, no_key.bytes, no_key.bytes, -1, NULL);
        EVP_CipherInit_ex2(cipher->opener.context, NULL, no_key.bytes, no_key.bytes, -1, NULL);
    }
    EVP_MAC_init(ciphers->cmac, no_key.bytes, sizeof(no_key), NULL);
    ciphers->holds_keys = false;
}

static struct cipher *latest_for(struct ciphers *ciphers, enum cipher_role role,
                                 const struct rma_header *request)
{
    ciphers->holds_keys = true;
    return &ciphers->latest[role][request->service_class][request->operation / 2];
}

struct cipher *ciphers_find(struct ciphers *ciphers, enum cipher_role role,
                            const struct rma_header *request, const struct fv_rma_key *key)
{
    struct cipher *cipher = latest_for(ciphers, role, request);

    if (!cipher->has_key || CRYPTO_memcmp(&cipher->key, key, sizeof(*key))) {
        unkey(cipher);
        cipher->key = *key;
        cipher->has_key = true;
    }
    return cipher;
}

struct cipher *ciphers_find_by_region(struct ciphers *ciphers, const struct rma_packet *request,
                                      const struct fv_rma_key *region_key, uint64_t generation)
{
    const struct rma_header *header = &request->header;
    struct cipher *cipher = latest_for(ciphers, ROLE_TARGET, header);
    struct key_binding binding = {.client = header->client, header->region, header->operation};

    memcpy(binding.gid, request->from->gid, sizeof(binding.gid));
    if (cipher->generation == generation &&
        memcmp(&cipher->binding, &binding, sizeof(binding)) == 0)
        return cipher;
    unkey(cipher);
    cipher->has_key = true;
    if (!cipher_derive(ciphers->cmac, region_key, &binding, &cipher->key))
        return NULL;
    cipher->generation = generation;
    cipher->binding = binding;
    return cipher;
}

/* Sets the key and the nonce for one packet from `sender`, and authenticates the header. */
static bool begin(struct ciphers *ciphers, const struct cipher *cipher, struct keyed_context *keyed,
                  enum cipher_role sender, const struct rma_header *header)
{
    uint8_t nonce[NONCE_BYTES] = {0};
    int size;

    memcpy(nonce, &header->sequence, sizeof(header->sequence));
    if (likely(keyed->is_keyed) &&
        memcmp(&keyed->incarnation, &header->incarnation, sizeof(keyed->incarnation)) == 0) {
        keyed->is_keyed = EVP_CipherInit_ex2(keyed->context, NULL, NULL, nonce, -1, NULL);
    } else {
        struct fv_rma_key key;

        keyed->incarnation = header->incarnation;
        keyed->is_keyed =
            derive(ciphers->cmac, &cipher->key, sender == ROLE_INITIATOR ? "fvrma1i" : "fvrma1t",
                   &header->incarnation, sizeof(header->incarnation), &key) &&
            EVP_CipherInit_ex2(keyed->context, NULL, key.bytes, nonce, -1, NULL);
        WIPE(key);
    }
    return keyed->is_keyed &&
           EVP_CipherUpdate(keyed->context, NULL, &size, (const uint8_t *)header, sizeof(*header));
}

bool ciphers_seal(struct ciphers *ciphers, struct cipher *cipher, struct rma_header header,
                  const uint8_t *payload, uint32_t size, uint8_t *packet)
{
    EVP_CIPHER_CTX *context = cipher->sealer.context;
    OSSL_PARAM tag[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, packet + sizeof(header),
                                                sizeof(struct rma_tag)),
                        OSSL_PARAM_END};
    int written;

    if (unlikely(++ciphers->sequence % PACKETS_PER_KEY == 0))
        ciphers->incarnation.words[0]++;
    header.incarnation = ciphers->incarnation;
    header.sequence = ciphers->sequence;
    memcpy(packet, &header, sizeof(header));
    packet += RMA_OVERHEAD_BYTES;
    return begin(ciphers, cipher, &cipher->sealer, cipher->role, &header) &&
           (!size || EVP_EncryptUpdate(context, packet, &written, payload, (int)size)) &&
           EVP_EncryptFinal_ex(context, packet, &written) &&
           EVP_CIPHER_CTX_get_params(context, tag);
}

bool ciphers_open(struct ciphers *ciphers, struct cipher *cipher, const struct rma_packet *packet,
                  uint8_t *payload)
{
    EVP_CIPHER_CTX *context = cipher->opener.context;
    enum cipher_role sender = cipher->role == ROLE_TARGET ? ROLE_INITIATOR : ROLE_TARGET;
    OSSL_PARAM tag[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (void *)&packet->tag,
                                                sizeof(packet->tag)),
                        OSSL_PARAM_END};
    int written;

    return begin(ciphers, cipher, &cipher->opener, sender, &packet->header) &&
           (!packet->payload_size || EVP_DecryptUpdate(context, payload, &written, packet->payload,
                                                       (int)packet->payload_size)) &&
           EVP_CIPHER_CTX_set_params(context, tag) &&
           EVP_DecryptFinal_ex(context, payload, &written);
}
