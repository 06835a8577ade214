/* aes.h on Intel's multi-buffer crypto library. */
#include <intel-ipsec-mb.h>
#include <pthread.h>
#include <stdlib.h>

#include "cipher/aes.h"

#define AES_128_ROUND_KEYS 11

const char aes_failure_cause[] =
    "the processor lacks AES-NI or PCLMULQDQ, and so needs a build with -DFAIRVERBS_AES=openssl";

/*
 * The library's table of functions for this processor. This file submits no jobs, so the manager
 * never changes, and all threads share it.
 */
static IMB_MGR *manager;

static void create_manager(void)
{
    IMB_MGR *created = alloc_mb_mgr(0);

    if (!created)
        return;
    if (created->features & IMB_FEATURE_AESNI && created->features & IMB_FEATURE_PCLMULQDQ) {
        init_mb_mgr_auto(created, NULL);
        if (!imb_get_errno(created)) {
            manager = created;
            return;
        }
    }
    free_mb_mgr(created);
}

static void *create_context(size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, create_manager);

    void *context = manager ? aligned_alloc(CACHE_LINE, size) : NULL;
    return context ? memset(context, 0, size) : NULL;
}

struct gcm {
    _Alignas(CACHE_LINE) struct gcm_key_data key;
    struct gcm_context_data state;
    aes_gcm_pre_t expand;
    aes_gcm_enc_dec_t encrypt, decrypt;
};

struct gcm *gcm_create(size_t key_bytes)
{
    struct gcm *gcm = create_context(sizeof(*gcm));
    bool is_128 = key_bytes == AES_128_KEY_BYTES;

    if (gcm) {
        gcm->expand = is_128 ? manager->gcm128_pre : manager->gcm256_pre;
        gcm->encrypt = is_128 ? manager->gcm128_enc : manager->gcm256_enc;
        gcm->decrypt = is_128 ? manager->gcm128_dec : manager->gcm256_dec;
    }
    return gcm;
}

void gcm_destroy(struct gcm *gcm)
{
    if (gcm)
        gcm_forget(gcm);
    free(gcm);
}

bool gcm_set_key(struct gcm *gcm, const uint8_t *key)
{
    gcm->expand(key, &gcm->key);
    return true;
}

void gcm_forget(struct gcm *gcm)
{
    explicit_bzero(&gcm->key, sizeof(gcm->key));
    explicit_bzero(&gcm->state, sizeof(gcm->state));
}

static void transform(struct gcm *gcm, aes_gcm_enc_dec_t function,
                      const struct gcm_message *message, uint8_t tag[AES_BLOCK_BYTES])
{
    const uint64_t iv[2] = {message->nonce};

    function(&gcm->key, &gcm->state, message->to, message->from, message->size, (const uint8_t *)iv,
             message->header, message->header_size, tag, AES_BLOCK_BYTES);
}

bool gcm_seal(struct gcm *gcm, const struct gcm_message *message, uint8_t tag[AES_BLOCK_BYTES])
{
    transform(gcm, gcm->encrypt, message, tag);
    return true;
}

bool gcm_open(struct gcm *gcm, const struct gcm_message *message,
              const uint8_t tag[AES_BLOCK_BYTES])
{
    uint8_t computed[AES_BLOCK_BYTES];

    /* The library writes no tag if it rejects an argument, and that must not pass as a match. */
    for (size_t i = 0; i < sizeof(computed); i++)
        computed[i] = ~tag[i];
    transform(gcm, gcm->decrypt, message, computed);
    return aes_blocks_equal(computed, tag);
}

struct cmac {
    _Alignas(CACHE_LINE) uint8_t round_keys[AES_128_ROUND_KEYS][AES_BLOCK_BYTES];
    uint8_t decryption_keys[AES_128_ROUND_KEYS][AES_BLOCK_BYTES]; /* Written, and never read. */
    uint8_t whole_subkey[AES_BLOCK_BYTES], padded_subkey[AES_BLOCK_BYTES];
    uint8_t key[AES_128_KEY_BYTES], chain[AES_BLOCK_BYTES];
    bool has_key;
};

struct cmac *cmac_create(void)
{
    return create_context(sizeof(struct cmac));
}

void cmac_destroy(struct cmac *cmac)
{
    if (cmac)
        cmac_forget(cmac);
    free(cmac);
}

static void mix(uint8_t *to, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] ^= bytes[i];
}

/* CFB on a block of zeros is the library's only direct way to encrypt one block, here the IV. */
static void encrypt_chain(struct cmac *cmac, uint8_t to[AES_BLOCK_BYTES])
{
    static const uint8_t zeros[AES_BLOCK_BYTES];

    IMB_AES128_CFB_ONE(manager, to, zeros, cmac->chain, cmac->round_keys, AES_BLOCK_BYTES);
}

/*
 * NIST SP 800-38B. The library chains CMAC's blocks only in a job, which takes three times as long
 * for one short message, and needs a manager of 200 KB for each thread.
 */
bool cmac_compute(struct cmac *cmac, const uint8_t key[AES_128_KEY_BYTES], const uint8_t *bytes,
                  size_t size, uint8_t tag[AES_BLOCK_BYTES])
{
    if (!cmac->has_key || !aes_blocks_equal(cmac->key, key)) {
        memcpy(cmac->key, key, sizeof(cmac->key));
        IMB_AES_KEYEXP_128(manager, key, cmac->round_keys, cmac->decryption_keys);
        IMB_AES_CMAC_SUBKEY_GEN_128(manager, cmac->round_keys, cmac->whole_subkey,
                                    cmac->padded_subkey);
        cmac->has_key = true;
    }
    memset(cmac->chain, 0, sizeof(cmac->chain));
    for (; size > AES_BLOCK_BYTES; bytes += AES_BLOCK_BYTES, size -= AES_BLOCK_BYTES) {
        mix(cmac->chain, bytes, AES_BLOCK_BYTES);
        encrypt_chain(cmac, cmac->chain);
    }
    mix(cmac->chain, bytes, size);
    if (size < AES_BLOCK_BYTES)
        cmac->chain[size] ^= 0x80;
    mix(cmac->chain, size < AES_BLOCK_BYTES ? cmac->padded_subkey : cmac->whole_subkey,
        AES_BLOCK_BYTES);
    encrypt_chain(cmac, tag);
    return true;
}

void cmac_forget(struct cmac *cmac)
{
    explicit_bzero(cmac, sizeof(*cmac));
}
