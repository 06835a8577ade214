/*
 * The secret that the hosts of one site share. Swap and the tunnels between daemons each derive
 * keys of their own from the secret. The functions keep no state between calls, and may
 * be called from any thread.
 */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "base/log.h"

#define SITE_SECRET_OF_SYSTEM "/etc/fairverbs.secret"
#define SITE_KEY_BYTES 32

struct site_secret {
    uint8_t digest[SITE_KEY_BYTES]; /* The SHA-256 of the file's text. */
    char path[PATH_MAX];            /* For messages that say which file to copy. */
};

/*
 * Reads the file at `path`. If `path` is NULL or empty, reads the default file: the system's if
 * this process may read that file, and otherwise fairverbs/secret in the user's configuration
 * folder, which is created on first use. A default file that other users can read or change is
 * refused. Returns 0, or a negative errno with a cause that names the file.
 */
int site_secret_load(struct site_secret *secret, const char *path, struct reason *reason);

/*
 * Writes a new random secret that only its owner can read, unless the file exists. Processes that
 * race agree on one secret. Returns 0, or a negative errno with a cause that names the file.
 */
int site_secret_create(const char *path, struct reason *reason);

/*
 * Derives a key with HKDF-SHA-256. `purpose` is a constant that no other use of the secret has, and
 * `context` holds at most 512 bytes that tell the keys of one purpose apart. Returns 0 or -ENOMEM.
 */
int site_secret_derive(const struct site_secret *secret, const char *purpose, const void *context,
                       size_t context_bytes, uint8_t key[SITE_KEY_BYTES]);
