/*
 * A text cut into pieces where its own bytes say, as in LBFS (Muthitacharoen et al.), so that a
 * change leaves all pieces but its own as they were.
 */
#pragma once

#include "base/util.h"

#define PIECE_MAX_BYTES (256 * KIB)
#define PIECE_HASH_DIGITS 32

struct piece {
    size_t size;
    char hash[PIECE_HASH_DIGITS + 1]; /* Half of its SHA-256. */
};

/* The first piece of these bytes, of which there is at least one. */
struct piece piece_cut(const char *text, size_t size);
