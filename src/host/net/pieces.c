#include "host/net/pieces.h"

#include <openssl/sha.h>

#define MIN_BYTES (8 * KIB)
#define CUT_BITS 15 /* A cut falls every 32 KiB on average, so pieces average 40 KiB. */
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* A gear hash: each step shifts left by one bit, so the top bits depend on the last 64 bytes. */
static size_t find_end(const char *text, size_t size)
{
    uint64_t rolling = 0;

    size = min_u64(size, PIECE_MAX_BYTES);
    for (size_t i = MIN_BYTES; i < size; i++) {
        uint64_t mixed = ((uint8_t)text[i] + 1) * HASH_MULTIPLIER;

        rolling = (rolling << 1) + (mixed ^ mixed >> 29) * HASH_MULTIPLIER;
        if (!(rolling >> (64 - CUT_BITS)))
            return i + 1;
    }
    return size;
}

struct piece_hash piece_hash(const char *text, size_t size)
{
    struct piece_hash hash = {""};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)text, size, digest);
    for (size_t i = 0; i < PIECE_HASH_DIGITS; i++)
        hash.digits[i] = "0123456789abcdef"[i % 2 ? digest[i / 2] % 16 : digest[i / 2] / 16];
    return hash;
}

struct piece piece_cut(const char *text, size_t size)
{
    size_t end = find_end(text, size);

    return (struct piece){end, piece_hash(text, end)};
}
