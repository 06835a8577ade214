/* Checks an implementation of cipher/aes.h against OpenSSL's one-shot calls. */
#include <openssl/evp.h>

#include "cipher/aes.h"
#include "services/pattern.h"
#include "unit/unit.h"

#define MAX_SIZE 4200

static void seal_with_openssl(const uint8_t *key, size_t key_bytes,
                              const struct gcm_message *message, uint8_t *to, uint8_t *tag)
{
    const EVP_CIPHER *aes = key_bytes == AES_128_KEY_BYTES ? EVP_aes_128_gcm() : EVP_aes_256_gcm();
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    uint8_t iv[12] = {0};
    int size;

    for (size_t i = 0; i < sizeof(message->nonce); i++)
        iv[i] = message->nonce >> 8 * i;
    assert_true(
        EVP_EncryptInit_ex2(context, aes, key, iv, NULL) &&
        EVP_EncryptUpdate(context, NULL, &size, message->header, (int)message->header_size) &&
        EVP_EncryptUpdate(context, to, &size, message->from, (int)message->size) &&
        EVP_EncryptFinal_ex(context, to, &size) &&
        EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, AES_BLOCK_BYTES, tag));
    EVP_CIPHER_CTX_free(context);
}

static void check_gcm(struct gcm *gcm, size_t key_bytes, size_t size)
{
    static uint8_t text[MAX_SIZE], sealed[MAX_SIZE + 1], expected[MAX_SIZE], opened[MAX_SIZE];
    uint8_t key[AES_256_KEY_BYTES], header[64];
    uint8_t tag[AES_BLOCK_BYTES] = {0}, expected_tag[AES_BLOCK_BYTES];
    struct gcm_message message = {
        size * UINT64_C(0x0123456789abcdef), header, size % 3 ? 64 : 0, text, sealed, size};

    pattern_fill(key, sizeof(key), size);
    pattern_fill(header, sizeof(header), size + 1);
    pattern_fill(text, size, size + 2);
    sealed[size] = POISON;
    seal_with_openssl(key, key_bytes, &message, expected, expected_tag);
    assert_true(gcm_set_key(gcm, key) && gcm_seal(gcm, &message, tag));
    assert_memory_equal(sealed, expected, size);
    assert_memory_equal(tag, expected_tag, sizeof(tag));
    assert_int_equal(sealed[size], POISON);

    message.from = sealed;
    message.to = opened;
    tag[size % sizeof(tag)] ^= 1;
    assert_false(gcm_open(gcm, &message, tag));
    assert_true(gcm_open(gcm, &message, expected_tag));
    assert_memory_equal(opened, text, size);
    gcm_forget(gcm);
    assert_false(gcm_open(gcm, &message, expected_tag));
}

TEST(gcm_gives_the_standard_bytes_at_every_size)
{
    for (size_t key_bytes = AES_128_KEY_BYTES; key_bytes <= AES_256_KEY_BYTES; key_bytes *= 2) {
        struct gcm *gcm = gcm_create(key_bytes);

        assert_non_null(gcm);
        for (size_t size = 0; size <= MAX_SIZE; size++)
            check_gcm(gcm, key_bytes, size);
        gcm_destroy(gcm);
    }
}

TEST(cmac_gives_the_standard_tag_at_every_size)
{
    struct cmac *cmac = cmac_create();
    uint8_t key[AES_128_KEY_BYTES] = {0}, text[100], tag[AES_BLOCK_BYTES], expected[sizeof(tag)];

    assert_non_null(cmac);
    for (size_t size = 0; size <= sizeof(text); size++) {
        /* Each key is used three times. The first key is all zeros, like a wiped context. */
        key[size / 3 % sizeof(key)] = size / 3;
        if (size % 7 == 0)
            cmac_forget(cmac);
        pattern_fill(text, size, size);
        assert_non_null(EVP_Q_mac(NULL, "CMAC", NULL, "AES-128-CBC", NULL, key, sizeof(key), text,
                                  size, expected, sizeof(expected), NULL));
        assert_true(cmac_compute(cmac, key, text, size, tag));
        assert_memory_equal(tag, expected, sizeof(tag));
    }
    cmac_destroy(cmac);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gcm_gives_the_standard_bytes_at_every_size),
        cmocka_unit_test(cmac_gives_the_standard_tag_at_every_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
