#include "secret/site_secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <openssl/sha.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/folders.h"

#define MAX_FILE_BYTES 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* A generated file starts with its format version. Any other text is an operator's own secret. */
#define GENERATED_PREFIX "fairverbs-secret-v1:"

static int fail(struct reason *reason, const char *verb, const char *path, int error)
{
    return reason_set(reason, -error, "cannot %s the secret %.250s: %s", verb, path,
                      strerror(error));
}

/* Returns 0 or a positive errno. */
static int write_random_secret(int fd)
{
    uint8_t bytes[SITE_KEY_BYTES];
    char digits[2 * SITE_KEY_BYTES + 1];

    arc4random_buf(bytes, sizeof(bytes));
    OPENSSL_buf2hexstr_ex(digits, sizeof(digits), NULL, bytes, sizeof(bytes), '\0');

    int error = dprintf(fd, GENERATED_PREFIX "%s\n", digits) < 0 || fsync(fd) ? errno : 0;
    OPENSSL_cleanse(bytes, sizeof(bytes));
    OPENSSL_cleanse(digits, sizeof(digits));
    return error;
}

int site_secret_create(const char *path, struct reason *reason)
{
    char temporary[PATH_MAX];

    if (access(path, F_OK) == 0)
        return 0;
    if (snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) >= PATH_MAX)
        return fail(reason, "create", path, ENAMETOOLONG);
    folders_make_above(temporary, 0700);

    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return fail(reason, "create", path, errno);

    /* Unlike rename(), link() never replaces a secret that another process created first. */
    int error = write_random_secret(fd);
    if (!error && link(temporary, path) && errno != EEXIST)
        error = errno;
    close(fd);
    unlink(temporary);
    return error ? fail(reason, "create", path, error) : 0;
}

static int choose_default(char path[PATH_MAX], struct reason *reason)
{
    const char *configuration = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    struct stat status;

    if (eaccess(SITE_SECRET_OF_SYSTEM, R_OK) == 0) {
        snprintf(path, PATH_MAX, "%s", SITE_SECRET_OF_SYSTEM);
        return 0;
    }
    /* su, sudo -E and setpriv keep the previous user's HOME. */
    if ((!home || stat(home, &status) || status.st_uid != geteuid()) &&
        getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &user) == 0 && user)
        home = user->pw_dir;
    if (configuration && *configuration == '/')
        snprintf(path, PATH_MAX, "%s/fairverbs/secret", configuration);
    else if (home)
        snprintf(path, PATH_MAX, "%s/.config/fairverbs/secret", home);
    else
        return reason_set(reason, -ENOENT,
                          "this user has no home folder for a secret; give --secret-file");
    return site_secret_create(path, reason);
}

static int check_privacy(int fd, const char *path, struct reason *reason)
{
    struct stat status;

    if (fstat(fd, &status))
        return fail(reason, "read", path, errno);
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return reason_set(reason, -EPERM,
                          "other users have access to the secret %.250s; give it mode 600", path);
    if (status.st_uid != geteuid() && strcmp(path, SITE_SECRET_OF_SYSTEM) != 0)
        return reason_set(reason, -EPERM, "another user owns the secret %.250s", path);
    return 0;
}

/* Editors add white space and byte order marks, so neither is part of the secret. */
static int digest_text(struct site_secret *secret, const uint8_t *text, size_t size,
                       struct reason *reason)
{
    const uint8_t *end = text + size;

    if (size >= 3 && memcmp(text, BYTE_ORDER_MARK, 3) == 0)
        text += 3;
    while (text < end && isspace(*text))
        text++;
    while (text < end && isspace(end[-1]))
        end--;
    if (text == end || size > MAX_FILE_BYTES)
        return reason_set(reason, -EINVAL, "the secret %.250s must hold 1 to %d bytes",
                          secret->path, MAX_FILE_BYTES);
    SHA256(text, (size_t)(end - text), secret->digest);
    return 0;
}

static int read_secret(struct site_secret *secret, FILE *file, struct reason *reason)
{
    uint8_t text[MAX_FILE_BYTES + 1];

    setbuf(file, NULL); /* A buffer would keep a copy of the secret. */

    size_t size = fread(text, 1, sizeof(text), file);
    int error = ferror(file) ? fail(reason, "read", secret->path, errno)
                             : digest_text(secret, text, size, reason);
    OPENSSL_cleanse(text, sizeof(text));
    return error;
}

int site_secret_load(struct site_secret *secret, const char *path, struct reason *reason)
{
    bool is_default = !path || !*path;
    int error = 0;

    if (is_default)
        error = choose_default(secret->path, reason);
    else if (snprintf(secret->path, PATH_MAX, "%s", path) >= PATH_MAX)
        error = fail(reason, "read", path, ENAMETOOLONG);
    if (error)
        return error;

    FILE *file = fopen(secret->path, "re");
    if (!file)
        return fail(reason, "read", secret->path, errno);
    if (is_default)
        error = check_privacy(fileno(file), secret->path, reason);
    if (!error)
        error = read_secret(secret, file, reason);
    fclose(file);
    return error;
}

int site_secret_derive(const struct site_secret *secret, const char *purpose, const void *context,
                       size_t context_bytes, uint8_t key[SITE_KEY_BYTES])
{
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret->digest,
                                          sizeof(secret->digest)),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)purpose, strlen(purpose)),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)context, context_bytes),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *hkdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
    EVP_KDF_CTX *derivation = EVP_KDF_CTX_new(hkdf);
    bool is_done = derivation && EVP_KDF_derive(derivation, key, SITE_KEY_BYTES, parameters) == 1;

    EVP_KDF_CTX_free(derivation);
    EVP_KDF_free(hkdf);
    return is_done ? 0 : -ENOMEM;
}
