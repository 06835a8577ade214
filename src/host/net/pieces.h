/*
 * Content-defined chunking, as in LBFS (Muthitacharoen et al.). A text is cut into pieces wherever
 * a rolling hash has a certain value, so an edit changes only the pieces around it. This is a pure
 * function.
 */
#pragma once

#include "base/util.h"

#define PIECE_MAX_BYTES (256 * KIB)
#define PIECE_HASH_DIGITS 32

struct piece {
    size_t size;
    char hash[PIECE_HASH_DIGITS + 1]; /* The first half of the piece's SHA-256, in hex. */
};

/* Returns the first piece of the text, which must not be empty. */
struct piece piece_cut(const char *text, size_t size);
