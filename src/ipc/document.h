/* A text that is too long for a message, and travels beside one in a memfd. */
#pragma once

#include "base/log.h"

#define DOCUMENT_MOST_BYTES (64 * MIB)
/* The rules that owners add can make a stored intent larger than any one document. */
#define DOCUMENT_MOST_STORED_BYTES GIB

/* Returns a descriptor, or a negative errno with the cause. */
int document_pack(const char *text, size_t size, struct reason *reason);

/* Reads any file to its end, for the caller to free. NULL with the cause. */
char *document_read(int fd, size_t max_bytes, size_t *size, struct reason *reason);

/* The same for one that document_pack() has made, and for no other kind. */
char *document_unpack(int fd, size_t max_bytes, size_t *size, struct reason *reason);
