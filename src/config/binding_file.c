#include "config/binding_file.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#include "params/tenant_spec.h"
#include "params/terms.h"

#define FORMAT_VERSION 1
#define MAX_FILE_BYTES (4 * KIB)
#define TEMPORARY_NAME "new"

bool binding_file_is_named(const char *name)
{
    const char *suffix = strrchr(name, '.');

    return suffix && strcmp(suffix, BINDING_SUFFIX) == 0 && strlen(name) < BINDING_FILE_NAME_SIZE;
}

static int decode_term(struct terms *terms, const char *key, const char *text,
                       struct reason *reason)
{
    for (enum term term = 0; text && term < TENANT_TERM_COUNT; term++) {
        if (BINDING_TERMS >> term & 1 && strcmp(key, term_specs[term].key) == 0)
            return terms_parse(terms, term, text, reason);
    }
    return reason_set(reason, -EINVAL, "give weight, max-rate, max-message-rate or class, as text");
}

static int explain_key(const char *key, const struct reason *cause, struct reason *reason)
{
    return reason_set(reason, -EINVAL, "%.60s: %s", key, cause->text);
}

static int decode(json_t *document, struct binding_file *binding, struct reason *reason)
{
    const char *tenant, *account = "", *cgroup = "", *key;
    json_int_t id, version = json_integer_value(json_object_get(document, "version"));
    json_t *terms = NULL, *value;
    json_error_t error;
    struct reason cause;

    if (version != FORMAT_VERSION)
        return reason_set(reason, -EINVAL, "it has format version %lld, and this program reads %d",
                          version, FORMAT_VERSION);
    if (json_unpack_ex(document, &error, JSON_STRICT, "{s:I, s:I, s:s, s?s, s?s, s?o}", "version",
                       &version, "id", &id, "tenant", &tenant, "account", &account, "cgroup",
                       &cgroup, "terms", &terms))
        return reason_set(reason, -EINVAL, "%s", error.text);
    if (id <= 0 || (terms && !json_is_object(terms)))
        return reason_set(reason, -EINVAL, "the id must be positive, and the terms an object");
    *binding = (struct binding_file){.id = id};
    if (tenant_name_parse(tenant, binding->tenant, &cause))
        return explain_key("tenant", &cause, reason);
    if (*account && account_name_parse(account, binding->account, &cause))
        return explain_key("account", &cause, reason);
    if (*cgroup && cgroup_pattern_parse(cgroup, binding->cgroup, &cause))
        return explain_key("cgroup", &cause, reason);
    json_object_foreach (terms, key, value) {
        if (decode_term(&binding->terms, key, json_string_value(value), &cause))
            return explain_key(key, &cause, reason);
    }
    return 0;
}

int binding_file_read(int folder, const char *name, struct binding_file *binding,
                      struct reason *reason)
{
    char text[MAX_FILE_BYTES + 1];
    json_error_t syntax;
    /* Opening a FIFO would otherwise wait for a writer. */
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text));
    int error = size < 0 ? reason_set(reason, -errno, "%s", strerror(errno)) : 0;

    if (fd >= 0)
        close(fd);
    if (error)
        return error;
    if (size == sizeof(text))
        return reason_set(reason, -EINVAL, "it is over the limit of 4 KiB");

    json_t *document = json_loadb(text, size, JSON_REJECT_DUPLICATES, &syntax);
    if (!document)
        return reason_set(reason, -EINVAL, "line %d: %s", syntax.line, syntax.text);
    error = decode(document, binding, reason);
    json_decref(document);
    return error;
}

static json_t *encode(const struct binding_file *binding)
{
    json_t *terms = json_object();

    for (enum term term = 0; term < TENANT_TERM_COUNT; term++) {
        if (terms_has(&binding->terms, term))
            json_object_set_new(terms, term_specs[term].key,
                                json_string(term_format(term, binding->terms.values[term]).text));
    }
    return json_pack("{s:i, s:I, s:s, s:s, s:s, s:o}", "version", FORMAT_VERSION, "id",
                     (json_int_t)binding->id, "tenant", binding->tenant, "account",
                     binding->account, "cgroup", binding->cgroup, "terms", terms);
}

int binding_file_write(int folder, const char *name, const struct binding_file *binding,
                       struct reason *reason)
{
    json_t *document = encode(binding);

    if (!document)
        return reason_set(reason, -EINVAL, "the cgroup's path must be UTF-8");
    /* Root writes in a folder of the daemon's user, so it must not follow a link in that folder. */
    unlinkat(folder, TEMPORARY_NAME, 0);

    int fd = openat(folder, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool has_failed = fd < 0 || fchmod(fd, 0644) || json_dumpfd(document, fd, JSON_INDENT(1)) ||
                      renameat(folder, TEMPORARY_NAME, folder, name);
    int error = has_failed ? reason_set(reason, -EIO, "%s", strerror(errno)) : 0;

    if (fd >= 0)
        close(fd);
    json_decref(document);
    return error;
}
