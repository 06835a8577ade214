#include "host/policy/journal.h"

#include <stdarg.h>
#include <stdio.h>

#include "params/qos.h"
#include "params/terms.h"

/*
 * A line is ended once its settings would pass this size, so a long change takes several lines. The
 * buffer is twice as large, to hold one setting of any length.
 */
#define MAX_SETTINGS_BYTES 200

/* A line that is being built. */
struct journal_entry {
    const struct caller *caller;
    char subject[3 * LIMIT_NAME_SIZE];
    char settings[2 * MAX_SETTINGS_BYTES];
};

void journal_record(const struct caller *caller, const char *format, ...)
{
    char change[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(change, sizeof(change), format, arguments);
    va_end(arguments);
    log_line_always("policy: %s (uid %u, pid %d%s) %s", caller->user_name, caller->owner.uid,
                    caller->pid, caller->owner.container ? ", in a container" : "", change);
}

static void flush_entry(struct journal_entry *entry)
{
    if (*entry->settings)
        journal_record(entry->caller, "set %s:%s", entry->subject, entry->settings);
    *entry->settings = '\0';
}

static void add_setting(struct journal_entry *entry, const char *key, const char *value)
{
    if (strlen(entry->settings) + strlen(key) + strlen(value) > MAX_SETTINGS_BYTES)
        flush_entry(entry);

    size_t length = strlen(entry->settings);
    snprintf(entry->settings + length, sizeof(entry->settings) - length, " %s=%s", key, value);
}

void journal_record_terms(const struct caller *caller, const struct subject *subject,
                          const struct terms_request *request)
{
    struct journal_entry entry = {.caller = caller};

    if (*subject->tenant)
        snprintf(entry.subject, sizeof(entry.subject), "tenant '%s' of account '%s'",
                 subject->tenant, subject->account);
    else
        snprintf(entry.subject, sizeof(entry.subject), "account '%s'", subject->account);
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (terms_has(&request->terms, term))
            add_setting(&entry, term_specs[term].key,
                        term_format(term, request->terms.values[term]).text);
        else if (request->terms.withdrawn >> term & 1)
            add_setting(&entry, term_specs[term].key, "default");
    }
    flush_entry(&entry);
}

void journal_record_qos(const struct caller *caller, const char *device,
                        const struct qos_request *request)
{
    const struct qos_edit *edit = &request->edit;
    struct journal_entry entry = {.caller = caller};

    snprintf(entry.subject, sizeof(entry.subject), "the traffic classes of %s", device);
    if (request->resets)
        journal_record(caller, "reset %s", entry.subject);
    for (enum qos_setting each = 0; each < QOS_SETTING_COUNT; each++) {
        if (edit->given >> each & 1 && each != QOS_DSCP2PRIO)
            add_setting(&entry, qos_keys[each], qos_format(&edit->values, each).text);
    }
    for (uint32_t dscp = 0; dscp < DSCP_COUNT; dscp++) {
        char text[16];

        snprintf(text, sizeof(text), "set,%u,%u", dscp, edit->values.priority_of_dscp[dscp]);
        if (edit->given_dscps >> dscp & 1)
            add_setting(&entry, qos_keys[QOS_DSCP2PRIO], text);
    }
    flush_entry(&entry);
}
