#include "host/policy/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json_text.h"
#include "ipc/document.h"
#include "params/qos.h"
#include "params/tenant_spec.h"
#include "params/terms.h"
#include "sysfs/devices.h"

#define FORMAT_VERSION 1

/* Settings are stored as a user would write them, so the file does not depend on any enum. */
static void add_setting(json_t *settings, const char *key, const char *text)
{
    json_array_append_new(settings, json_pack("[s, s]", key, text));
}

static json_t *encode_terms(const struct terms *terms)
{
    json_t *settings = json_array();

    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (terms_has(terms, term))
            add_setting(settings, term_specs[term].key,
                        term_format(term, terms->values[term]).text);
    }
    return settings;
}

static json_t *encode_qos(const struct qos_edit *edit)
{
    json_t *settings = json_array();

    for (enum qos_setting each = 0; each < QOS_SETTING_COUNT; each++) {
        if (edit->given >> each & 1 && each != QOS_DSCP2PRIO)
            add_setting(settings, qos_keys[each], qos_format(&edit->values, each).text);
    }
    for (uint32_t dscp = 0; dscp < DSCP_COUNT; dscp++) {
        char text[16];

        snprintf(text, sizeof(text), "set,%u,%u", dscp, edit->values.priority_of_dscp[dscp]);
        if (edit->given_dscps >> dscp & 1)
            add_setting(settings, qos_keys[QOS_DSCP2PRIO], text);
    }
    return settings;
}

static json_t *encode_override(const struct override *override)
{
    const struct subject *subject = &override->subject;

    if (*subject->device)
        return json_pack("{s:s, s:o}", "device", subject->device, "qos",
                         encode_qos(&override->qos));
    if (!*subject->tenant)
        return json_pack("{s:s, s:o}", "account", subject->account, "imposed",
                         encode_terms(&override->by_operator));
    return json_pack("{s:s, s:s, s:I, s:I, s:o, s:o}", "account", subject->account, "tenant",
                     subject->tenant, "run", (json_int_t)subject->run_id, "uid",
                     (json_int_t) override->owner, "imposed", encode_terms(&override->by_operator),
                     "chosen", encode_terms(&override->by_owner));
}

char *state_file_encode(const struct list *overrides)
{
    json_t *all = json_array();
    int error = 0;

    list_for_each (override, overrides, struct override, link)
        error |= json_array_append_new(all, encode_override(override));

    json_t *document = json_pack("{s:i, s:o}", "version", FORMAT_VERSION, "orders", all);
    char *contents = error ? NULL : json_dumps(document, JSON_INDENT(1));
    json_decref(document);
    return contents;
}

/* Decodes into `terms`, or into `edit` if `terms` is NULL. */
static int decode_settings(const json_t *settings, struct terms *terms, struct qos_edit *edit,
                           struct reason *reason)
{
    size_t key_count = terms ? TERM_COUNT : QOS_SETTING_COUNT;

    if (settings && !json_is_array(settings))
        return reason_set(reason, -EINVAL, "settings must be an array");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *key, *text;
        struct term_text respelled;
        size_t each = 0;

        if (json_unpack(json_array_get(settings, i), "[s, s!]", &key, &text))
            return reason_set(reason, -EINVAL, "a setting must be a key and a text");
        while (each < key_count && strcmp(key, terms ? term_specs[each].key : qos_keys[each]) != 0)
            each++;
        if (each == key_count)
            return reason_set(reason, -EINVAL, "there is no setting '%.60s'", key);
        if (terms && term_respell_stored(each, text, &respelled))
            text = respelled.text;
        if (terms ? terms_parse(terms, each, text, reason)
                  : qos_edit_parse(edit, each, text, reason))
            return -EINVAL;
    }
    return 0;
}

static int decode_override(json_t *object, struct list *overrides, struct reason *reason)
{
    const char *device = NULL, *account = "", *tenant = NULL;
    json_t *by_operator = NULL, *by_owner = NULL, *qos = NULL;
    json_int_t run_id = 0, uid = 0;
    struct override override = {.is_from_file = true};
    json_error_t error;

    if (json_unpack_ex(object, &error, JSON_STRICT, "{s?s, s?s, s?s, s?I, s?I, s?o, s?o, s?o}",
                       "device", &device, "account", &account, "tenant", &tenant, "run", &run_id,
                       "uid", &uid, "imposed", &by_operator, "chosen", &by_owner, "qos", &qos))
        return reason_set(reason, -EINVAL, "%s", error.text);
    override.subject.run_id = run_id;
    override.owner = uid;
    if ((device ? device_name_parse(device, override.subject.device, reason)
                : account_name_parse(account, override.subject.account, reason)) ||
        (tenant && tenant_name_parse(tenant, override.subject.tenant, reason)) ||
        decode_settings(by_operator, &override.by_operator, NULL, reason) ||
        decode_settings(by_owner, &override.by_owner, NULL, reason) ||
        decode_settings(qos, NULL, &override.qos, reason))
        return -EINVAL;
    return overrides_swap(overrides, &override) ? reason_set(reason, -ENOMEM, "out of memory") : 0;
}

static int decode_overrides(const json_t *document, void *overrides, struct reason *reason)
{
    const json_t *all = json_object_get(document, "orders");
    struct reason cause;

    if (!json_is_array(all))
        return reason_set(reason, -EINVAL, "it has no array of orders");
    for (size_t i = 0; i < json_array_size(all); i++) {
        if (decode_override(json_array_get(all, i), overrides, &cause))
            return reason_set(reason, -EINVAL, "order %zu: %s", i + 1, cause.text);
    }
    return 0;
}

static int check_version(const json_t *document, int version, struct reason *reason)
{
    json_int_t found = json_integer_value(json_object_get(document, "version"));

    if (found >= 1 && found <= version)
        return 0;
    return reason_set(reason, -EINVAL, "it has format version %lld, and this daemon reads %d",
                      found, version);
}

static json_t *read_document(int fd, struct reason *reason)
{
    struct stat status;
    size_t size;

    if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
        reason_set(reason, 0, "it is not a regular file");
        return NULL;
    }
    if ((uint64_t)status.st_size > DOCUMENT_MAX_STORED_BYTES) {
        reason_set(reason, 0, "it is over the limit of 1 GiB");
        return NULL;
    }

    /* Size the buffer by the file, because --for-swap locks all allocated memory. */
    char *text = document_read(fd, (size_t)status.st_size, &size, reason);
    json_t *document = text ? json_text_parse(text, size, JSON_TEXT_ANY_COUNT, reason) : NULL;
    free(text);
    return document;
}

static void exit_at_once(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_SUCCESS);
}

/*
 * The daemon blocks its signals until it serves clients, but parsing a large file takes seconds. So
 * let SIGTERM and SIGINT through. Nothing has been served or stored yet, and exiting at any point
 * is safe.
 */
static int decode_interruptibly(int fd, int version, state_decoder *decode, void *target,
                                struct reason *reason)
{
    struct sigaction exiting = {.sa_handler = exit_at_once}, on_term, on_interrupt;
    sigset_t stops, blocked;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaction(SIGTERM, &exiting, &on_term);
    sigaction(SIGINT, &exiting, &on_interrupt);
    pthread_sigmask(SIG_UNBLOCK, &stops, &blocked);

    json_t *document = read_document(fd, reason);
    int error = document ? check_version(document, version, reason) : -EINVAL;
    if (!error)
        error = decode(document, target, reason);
    json_decref(document);

    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGTERM, &on_term, NULL);
    sigaction(SIGINT, &on_interrupt, NULL);
    return error;
}

int state_file_load(const char *path, int version, state_decoder *decode, void *target,
                    struct reason *reason)
{
    struct reason cause;
    /* Opening a FIFO would otherwise wait for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

    if (fd < 0)
        return errno == ENOENT
                   ? 0
                   : reason_set(reason, -errno, "cannot read %.200s: %s", path, strerror(errno));

    int error = decode_interruptibly(fd, version, decode, target, &cause);
    close(fd);
    return error ? reason_set(reason, error,
                              "cannot use %.150s: %s; mend it, or move it away to start without "
                              "what commands have set",
                              path, cause.text)
                 : 0;
}

int state_file_read(const char *path, struct list *overrides, struct reason *reason)
{
    return state_file_load(path, FORMAT_VERSION, decode_overrides, overrides, reason);
}

/* This function and the next return whether they succeeded, and set errno otherwise. */
static bool sync_and_close(FILE *file)
{
    bool is_synced = fflush(file) == 0 && fsync(fileno(file)) == 0;

    return fclose(file) == 0 && is_synced;
}

static bool write_temporary(char *path_template, const char *contents)
{
    int fd = mkostemp(path_template, O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (!file) {
        if (fd >= 0)
            close(fd);
        return false;
    }

    bool is_written = fprintf(file, "%s\n", contents) >= 0;
    return sync_and_close(file) && is_written;
}

int state_file_write(const char *path, const char *contents, struct reason *reason)
{
    char copy[PATH_MAX], temporary[PATH_MAX + sizeof(".XXXXXX")];

    snprintf(copy, sizeof(copy), "%s", path);
    snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);

    const char *folder = dirname(copy);
    mkdir(folder, 0700);
    if (!write_temporary(temporary, contents) || rename(temporary, path)) {
        int error = reason_set(reason, -errno,
                               "nothing is changed, since the daemon cannot write %.200s: %s", path,
                               strerror(errno));

        unlink(temporary);
        return error;
    }

    /* Make the rename durable. A failure is ignored, because the new file is already in place. */
    FILE *folder_file = fopen(folder, "re");
    if (folder_file)
        sync_and_close(folder_file);
    return 0;
}
