#include "bench/matrix/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/json_text.h"
#include "base/os/folders.h"

#define FORMAT_VERSION 1
#define MAX_LINE_BYTES MIB

static const char *const series_keys[SERIES_COUNT] = {
#define X(name, key) key,
    MEASUREMENT_SERIES(X)
#undef X
};

static struct reason key_of(struct journal_key name)
{
    static const char *const phase_names[] = {"alone", "saturated", "attacked", "timeline"};
    struct reason key;

    reason_set(&key, 0, "%s%s %s %s", name.is_control ? "control " : "", name.victim,
               phase_names[name.phase], name.attacker);
    return key;
}

static void choose_path(char path[PATH_MAX], const char *settings)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    bool has_state = state && *state == '/';

    snprintf(path, PATH_MAX, "%.3000s%s/fairverbs/isolation-%016" PRIx64 ".jsonl",
             has_state ? state
             : home    ? home
                       : "",
             has_state ? "" : "/.local/state", digest_text(1, settings));
    folders_make_above(path, 0700);
}

static void close_file(struct journal *journal)
{
    fclose(journal->file);
    journal->file = NULL;
}

static void write_line(struct journal *journal, json_t *line)
{
    if (journal->file && (json_dumpf(line, journal->file, JSON_COMPACT) ||
                          fputc('\n', journal->file) < 0 || fflush(journal->file))) {
        log_line("warning: cannot write %s, so this run cannot be resumed: %s", journal->path,
                 strerror(errno));
        close_file(journal);
    }
    json_decref(line);
}

/* Returns NULL at the end of the file, and for a line that is damaged or cut short. */
static json_t *read_line(FILE *file)
{
    char *text = malloc(MAX_LINE_BYTES);
    size_t size = text && fgets(text, MAX_LINE_BYTES, file) ? strlen(text) : 0;
    json_t *line = size && text[size - 1] == '\n'
                       ? json_text_parse(text, size, JSON_TEXT_ANY_COUNT, &(struct reason){0})
                       : NULL;

    free(text);
    return line;
}

/* Returns the length of the file's valid part. An interrupted run may have left a partial line. */
static long read_entries(struct journal *journal)
{
    json_t *header = read_line(journal->file), *line;
    long whole = 0;

    if (json_object_size(header) == 1 &&
        json_integer_value(json_object_get(header, "version")) == FORMAT_VERSION)
        whole = ftell(journal->file);
    json_decref(header);
    while (whole && (line = read_line(journal->file))) {
        if (json_object_update(journal->entries, line) == 0)
            whole = ftell(journal->file);
        json_decref(line);
    }
    return whole;
}

/* Opens and locks the file at the journal's path. Returns NULL, or the cause of the failure. */
static const char *open_file(struct journal *journal, const char *mode)
{
    journal->file = fopen(journal->path, mode);
    if (!journal->file)
        return strerror(errno);
    if (flock(fileno(journal->file), LOCK_EX | LOCK_NB) == 0)
        return NULL;
    close_file(journal);
    return "another run has it";
}

/* Cuts the file to its valid part, after which the next entries are written. */
static void continue_at(struct journal *journal, long whole)
{
    if (ftruncate(fileno(journal->file), whole) || fseek(journal->file, 0, SEEK_END) || !whole)
        write_line(journal, json_pack("{s:i}", "version", FORMAT_VERSION));
}

void journal_attach(struct journal *journal, const char *settings, bool is_fresh)
{
    choose_path(journal->path, settings);
    journal->entries = json_object();

    const char *cause = open_file(journal, "a+e");
    if (cause) {
        log_line("warning: cannot keep %s, so this run cannot be resumed: %s", journal->path,
                 cause);
        return;
    }
    continue_at(journal, is_fresh ? 0 : read_entries(journal));
    if (json_object_size(journal->entries))
        log_line("resuming from %s; --fresh would start again", journal->path);
}

int journal_resume(struct journal *journal, const char *path)
{
    snprintf(journal->path, sizeof(journal->path), "%s", path);
    journal->entries = json_object();

    const char *cause = open_file(journal, "r+e");
    long whole = cause ? 0 : read_entries(journal);
    if (!cause && !json_object_size(journal->entries)) {
        cause = "the file holds no results of an interrupted run";
        close_file(journal);
    }
    if (cause) {
        log_line("cannot resume from %s: %s", path, cause);
        return -EINVAL;
    }
    continue_at(journal, whole);
    return 0;
}

void journal_close(struct journal *journal, bool is_finished)
{
    if (journal->file && is_finished)
        unlink(journal->path);
    else if (journal->file)
        log_line("the same command will resume this run, from %s", journal->path);
    if (journal->file)
        fclose(journal->file);
    json_decref(journal->entries);
    *journal = (struct journal){0};
}

bool journal_get(const struct journal *journal, struct journal_key name,
                 struct measurement *measurement)
{
    const json_t *entry = json_object_get(journal->entries, key_of(name).text);

    *measurement = (struct measurement){0};
    for (enum series series = 0; entry && series < SERIES_COUNT; series++) {
        const json_t *values = json_object_get(entry, series_keys[series]);

        for (size_t i = 0; i < json_array_size(values); i++) {
            const json_t *value = json_array_get(values, i);

            samples_add(&measurement->of[series],
                        json_is_number(value) ? json_number_value(value) : INFINITY);
        }
    }
    return entry;
}

void journal_put(struct journal *journal, struct journal_key name,
                 const struct measurement *measurement)
{
    json_t *entry = json_object(), *line = json_pack("{s:o}", key_of(name).text, entry);

    for (enum series series = 0; line && series < SERIES_COUNT; series++) {
        json_t *values = json_array();

        for (size_t i = 0; i < measurement->of[series].count; i++)
            json_array_append_new(values, json_output_number(measurement->of[series].values[i]));
        json_object_set_new(entry, series_keys[series], values);
    }
    journal_put_all(journal, &(struct journal){.entries = line});
    json_decref(line);
}

void journal_put_all(struct journal *journal, const struct journal *more)
{
    if (!journal->entries)
        journal->entries = json_object();
    if (json_object_update(journal->entries, more->entries) == 0)
        write_line(journal, json_incref(more->entries));
}
