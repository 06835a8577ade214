#include "config/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "base/digest.h"
#include "config/ini_file.h"
#include "params/qos.h"
#include "params/terms.h"

#define MAX_KEYS 32

enum section_kind {
    SECTION_NONE,
    SECTION_DAEMON,
    SECTION_DEVICE,
    SECTION_ACCOUNT,
};

struct config_reader {
    struct settings *settings;
    enum section_kind kind;
    struct device_settings *device;
    int qos_line_numbers[LIMIT_DEVICES]; /* Each device's last line with a QoS key, for messages. */
    uint32_t key_count;                  /* The keys seen in this section, to detect repeats. */
    uint64_t key_digests[MAX_KEYS];
};

static int begin_section(struct config_reader *reader, const struct ini_line *line,
                         struct reason *reason)
{
    struct settings *settings = reader->settings;
    char kind[LIMIT_NAME_SIZE] = "", name[LIMIT_NAME_SIZE] = "";

    sscanf(line->section, "%63s %63[^\n]", kind, name);
    while (*name && isblank((unsigned char)name[strlen(name) - 1]))
        name[strlen(name) - 1] = '\0';
    reader->key_count = 0;
    if (strcasecmp(kind, "account") == 0) {
        reader->kind = SECTION_ACCOUNT;
        return rulebook_add_section(&settings->rulebook, name, line->number, reason);
    }
    if (strcasecmp(kind, "device") == 0) {
        reader->kind = SECTION_DEVICE;
        reader->device = settings_get_device(settings, name, reason);
        settings->fixed_digest += digest_text(1, name);
        return reader->device ? 0 : -EINVAL;
    }
    reader->kind = SECTION_DAEMON;
    if (strcasecmp(kind, "daemon") == 0 && !*name)
        return 0;
    return reason_set(reason, -EINVAL,
                      "there is no section [%s]; write [daemon], [device NAME] or [account NAME]",
                      line->section);
}

static int set_key(struct config_reader *reader, const struct ini_line *line, struct reason *reason)
{
    struct settings *settings = reader->settings;

    if (reader->kind == SECTION_NONE)
        return reason_set(reason, -EINVAL, "put it in a section, such as [daemon]");
    if (reader->kind == SECTION_ACCOUNT)
        return rulebook_set(&settings->rulebook, line->key, line->value, reason);
    for (enum qos_setting each = 0; reader->kind == SECTION_DEVICE && each < QOS_SETTING_COUNT;
         each++) {
        if (strcasecmp(line->key, qos_keys[each]) == 0) {
            reader->qos_line_numbers[reader->device - settings->devices] = line->number;
            return qos_edit_parse(&reader->device->qos, each, line->value, reason);
        }
    }
    if (strcasecmp(line->key, "isolation") != 0 && strcasecmp(line->key, "latency-target") != 0)
        settings->fixed_digest +=
            digest_text(digest_text(digest_text(1, line->section), line->key), line->value);
    return reader->kind == SECTION_DEVICE
               ? device_settings_set(reader->device, line->key, line->value, reason)
               : settings_set(settings, line->key, line->value, reason);
}

/* Refuses a repeated key, whose value would silently replace the first. Lists may repeat. */
static int check_duplicate_key(struct config_reader *reader, const char *key, struct reason *reason)
{
    static const char *const lists[] = {"peers", "dscp2prio", "uid", "gid", "vf"};

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        if (strcasecmp(key, lists[i]) == 0)
            return 0;
    }
    for (uint32_t i = 0; i < reader->key_count; i++) {
        if (reader->key_digests[i] == digest_text(1, key))
            return reason_set(reason, -EINVAL, "give it once in a section");
    }
    if (reader->key_count < MAX_KEYS)
        reader->key_digests[reader->key_count++] = digest_text(1, key);
    return 0;
}

static int handle_line(void *target, const struct ini_line *line, struct reason *reason)
{
    struct reason cause;

    if (!line->key)
        return begin_section(target, line, reason);
    if (check_duplicate_key(target, line->key, &cause) || set_key(target, line, &cause))
        return reason_set(reason, -EINVAL, "%s = %.60s: %s", line->key, line->value, cause.text);
    return 0;
}

int config_file_read(const char *path, struct settings *settings, struct reason *reason)
{
    struct config_reader reader = {.settings = settings};
    const struct rulebook *rulebook = &settings->rulebook;

    settings_init(settings);
    settings->file_path = path;

    int error = ini_file_read(path, handle_line, &reader, reason);
    for (size_t i = 0; !error && i < rulebook->count; i++) {
        if (rulebook_check_section(&rulebook->sections[i], reason))
            error = ini_file_add_location(path, rulebook->sections[i].line_number, reason);
    }
    for (uint32_t i = 0; !error && i < settings->device_count; i++) {
        struct qos qos = qos_default();

        qos_apply(&qos, &settings->devices[i].qos);
        if (qos_check_edit(&qos, &settings->devices[i].qos, reason))
            error = ini_file_add_location(path, reader.qos_line_numbers[i], reason);
    }
    return error;
}

/* Whether no later section of the same name replaces this section's min-rate. */
static bool is_last_minimum(const struct rulebook *rulebook, size_t index)
{
    for (size_t i = index + 1; i < rulebook->count; i++) {
        if (terms_has(&rulebook->sections[i].terms, TERM_MIN_RATE) &&
            strcmp(rulebook->sections[i].name, rulebook->sections[index].name) == 0)
            return false;
    }
    return true;
}

int config_file_check_minimums(const struct settings *settings, uint64_t port_bps,
                               struct reason *reason)
{
    const struct rulebook *rulebook = &settings->rulebook;
    uint64_t total_bps = 0;

    for (size_t i = 0; i < rulebook->count; i++) {
        const struct account_section *section = &rulebook->sections[i];

        if (!section->terms.values[TERM_MIN_RATE] || !is_last_minimum(rulebook, i))
            continue;

        struct terms terms = rulebook_terms(rulebook, section->name);
        total_bps += terms.values[TERM_MIN_RATE];
        if (terms_check_minimum(&terms, section->name, reason) ||
            terms_check_total(total_bps, port_bps, reason))
            return ini_file_add_location(settings->file_path, section->line_number, reason);
    }
    return 0;
}
