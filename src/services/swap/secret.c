#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "services/swap/protocol.h"

#define MOST_SECRET_BYTES 4096

int secret_read(const char *path, struct secret *secret, struct reason *reason)
{
    uint8_t text[MOST_SECRET_BYTES + 1];
    FILE *file = fopen(path, "re");

    if (!file)
        return reason_set(reason, -EINVAL, "%s", strerror(errno));

    size_t size = fread(text, 1, sizeof(text), file);
    bool is_too_long = size > MOST_SECRET_BYTES;

    fclose(file);
    while (size && isspace(text[size - 1]))
        size--;
    SHA256(text, size, secret->bytes);
    OPENSSL_cleanse(text, sizeof(text));
    return size && !is_too_long
               ? 0
               : reason_set(reason, -EINVAL, "give a file of 1 to %d bytes", MOST_SECRET_BYTES);
}

struct token secret_prove(const struct secret *secret, bool is_server,
                          const struct swap_hello *hello, const struct token *challenge)
{
    struct {
        struct swap_hello hello;
        uint64_t is_server;
    } claim = {*hello, is_server};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct token proof;

    claim.hello.proof = *challenge;
    if (!HMAC(EVP_sha256(), secret->bytes, sizeof(*secret), (const uint8_t *)&claim, sizeof(claim),
              digest, NULL))
        arc4random_buf(digest, sizeof(digest)); /* It then matches nothing. */
    memcpy(&proof, digest, sizeof(proof));
    return proof;
}

bool secret_verify(const struct secret *secret, bool is_server, const struct swap_hello *hello,
                   const struct token *challenge, const struct token *proof)
{
    struct token expected = secret_prove(secret, is_server, hello, challenge);

    return CRYPTO_memcmp(&expected, proof, sizeof(expected)) == 0;
}
