/*
 * Documents: texts that are too long for a message, and are passed with the message as a memfd. The
 * module has no state.
 */
#pragma once

#include "base/log.h"

#define DOCUMENT_MAX_BYTES (64 * MIB)
/* The rules that networks' owners add can make a stored intent larger than any one document. */
#define DOCUMENT_MAX_STORED_BYTES GIB

/* Copies the text to a new memfd. Returns the memfd, or a negative errno with the cause. */
int document_pack(const char *text, size_t size, struct reason *reason);

/* Reads any file to its end. Returns a buffer that the caller frees, or NULL with the cause. */
char *document_read(int fd, size_t max_bytes, size_t *size, struct reason *reason);

/*
 * Like document_read(), for a descriptor from a peer. It refuses anything but a memory file, since
 * a read of a pipe, for example, could block for ever.
 */
char *document_unpack(int fd, size_t max_bytes, size_t *size, struct reason *reason);
