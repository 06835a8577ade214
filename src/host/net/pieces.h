/*
 * Content-defined chunking, as in LBFS (Muthitacharoen et al.). A text is cut into pieces wherever
 * a rolling hash has a certain value, so an edit changes only the pieces around it. These are pure
 * functions.
 */
#pragma once

#include "base/util.h"

#define PIECE_MAX_BYTES (256 * KIB)
#define PIECE_HASH_DIGITS 32

/* The first half of a SHA-256, in hex. */
struct piece_hash {
    char digits[PIECE_HASH_DIGITS + 1];
};

struct piece {
    size_t size;
    struct piece_hash hash;
};

struct piece_hash piece_hash(const char *text, size_t size);

/* Returns the first piece of the text, which must not be empty. */
struct piece piece_cut(const char *text, size_t size);
