#include "services/swap/config/tuning.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\v\f,"
#define MAX_CORES_EACH 200
#define MAX_BOUNDARY 110

struct reader;

struct keyword {
    const char *name; /* NULL ends a table. A table's first keyword is the file's heading. */
    int (*read)(struct reader *reader);
};

struct reader {
    char *lines, *words; /* The unread rest of the file, and of the current line. */
    const char *name;
    unsigned line;
    const struct keyword *keywords, *keyword;
    struct reason *reason;

    struct tuning *tuning;
    struct app_table *app_table;
    bool has_count, has_names;
    int32_t core_counts[APP_TABLE_SIZE];
    bool has_core_counts;
};

/* A macro, so that the static analyser can see that the result is an error. */
#define REFUSE(reader, format, ...)                                                    \
    (reason_set((reader)->reason, 0, "%s:%u: " format, (reader)->name, (reader)->line, \
                ##__VA_ARGS__),                                                        \
     -EINVAL)

static bool is_printable(const char *text)
{
    while (isascii(*text) && isgraph(*text))
        text++;
    return !*text;
}

/* The export writes to a cgroup's files as root, so no path may lead out of the hierarchy. */
static bool is_cgroup_path(const char *path)
{
    if (!memchr(path, '\0', CGROUP_PATH_SIZE) || !is_printable(path))
        return false;
    for (size_t length; *path; path += 1 + length) {
        length = strcspn(path + 1, "/");
        if (*path != '/' || (length <= 2 && strspn(path + 1, ".") == length))
            return false;
    }
    return true;
}

bool app_table_is_valid(const struct app_table *app_table)
{
    bool is_valid = app_table->count <= APP_TABLE_SIZE;

    for (uint32_t i = 0; is_valid && i < app_table->count; i++) {
        const struct app_config *config = &app_table->apps[i];

        is_valid = *config->name && memchr(config->name, '\0', SWAP_NAME_SIZE) && config->weight &&
                   config->weight <= SWAP_MAX_WEIGHT && is_cgroup_path(app_table->cgroups[i]);
    }
    for (size_t i = 0; i < SWAP_CORES; i++)
        is_valid &= app_table->owners[i] <= app_table->count;
    return is_valid;
}

bool tuning_is_valid(const struct tuning *tuning)
{
    return tuning->threshold > INT32_MIN && tuning->maintain_s >= 0 && tuning->check_ms > 0 &&
           tuning->poll_times > 0;
}

static bool next_line(struct reader *reader)
{
    char *line = reader->lines, *end = line + strcspn(line, "\r\n");

    reader->words = *line ? line : NULL;
    if (!reader->words)
        return false;
    reader->lines = end + (*end != '\0') + (strncmp(end, "\r\n", 2) == 0);
    reader->line++;
    *end = '\0';
    *strchrnul(line, '#') = '\0';
    return true;
}

static char *next_word_of_line(struct reader *reader)
{
    return reader->words ? strtok_r(NULL, BLANKS, &reader->words) : NULL;
}

static char *next_word(struct reader *reader)
{
    char *word;

    while (!(word = next_word_of_line(reader)) && next_line(reader))
        continue;
    return word;
}

static const struct keyword *find_keyword(const struct reader *reader, const char *word)
{
    for (const struct keyword *keyword = reader->keywords; keyword->name; keyword++) {
        if (strcasecmp(word, keyword->name) == 0)
            return keyword;
    }
    return NULL;
}

static int read_value(struct reader *reader, uint32_t index, const char **word)
{
    *word = next_word(reader);
    if (*word && !find_keyword(reader, *word))
        return 0;
    return REFUSE(reader, "%s lacks its value number %u; values start on the line after it",
                  reader->keyword->name, index + 1);
}

static int read_number(struct reader *reader, uint32_t index, int32_t low, int32_t high,
                       int32_t *number)
{
    const char *word;
    char *end;

    if (read_value(reader, index, &word))
        return -EINVAL;

    long long value = strtoll(word, &end, 10);
    if (*end || value < low || value > high)
        return REFUSE(reader, "%s takes whole numbers from %d to %d, and not '%.40s'",
                      reader->keyword->name, low, high, word);
    *number = (int32_t)value;
    return 0;
}

static int read_numbers(struct reader *reader, uint32_t count, int32_t low, int32_t high,
                        int32_t *numbers)
{
    for (uint32_t i = 0; i < count; i++) {
        if (read_number(reader, i, low, high, &numbers[i]))
            return -EINVAL;
    }
    return 0;
}

/* Lines of prose between the entries are comments, as they are to RemoteSwap. */
static int read_entries(struct reader *reader)
{
    for (const char *word; (word = next_word(reader));) {
        const struct keyword *keyword = find_keyword(reader, word);

        if (!keyword && isdigit((unsigned char)word[*word == '-' || *word == '+']))
            return REFUSE(reader,
                          "'%.40s' belongs to no keyword: one is misspelt, or %s has too "
                          "many values",
                          word, reader->keyword->name);
        reader->words = NULL;
        if (!keyword)
            continue;
        reader->keyword = keyword;
        if (keyword->read && keyword->read(reader))
            return -EINVAL;
        if ((word = next_word_of_line(reader)) && !find_keyword(reader, word))
            return REFUSE(reader, "%s has too many values, from '%.40s'", keyword->name, word);
        if (word)
            return REFUSE(reader, "give %.40s a line of its own", word);
    }
    return 0;
}

static int parse(struct reader *reader, char *text, size_t size)
{
    const char *heading = reader->keywords->name, *word;

    if (strlen(text) != size)
        return reason_set(reader->reason, -EINVAL, "%s:1: this is not plain text; save it as UTF-8",
                          reader->name);
    reader->lines = text + byte_order_mark_size(text, strlen(text));
    reader->keyword = reader->keywords;
    if (!(word = next_word(reader)) || strcasecmp(word, heading) != 0) {
        reader->line += !reader->line;
        return REFUSE(reader, "the first word must be %s", heading);
    }
    reader->words = NULL;
    return read_entries(reader);
}

static int read_count(struct reader *reader)
{
    int32_t count;

    if (read_number(reader, 0, 0, APP_TABLE_SIZE, &count))
        return -EINVAL;
    if (reader->has_count && (uint32_t)count != reader->app_table->count)
        return REFUSE(reader, "AppsNum was %u before", reader->app_table->count);
    reader->has_count = true;
    reader->app_table->count = count;
    return 0;
}

/* RemoteSwap sizes a buffer with this value. Here it is only checked. */
static int read_name_length(struct reader *reader)
{
    return read_number(reader, 0, 1, 200, &(int32_t){0});
}

static int require_count(struct reader *reader)
{
    return reader->has_count ? 0
                             : REFUSE(reader, "AppsNum must come before %s", reader->keyword->name);
}

static int read_names(struct reader *reader)
{
    struct app_config *apps = reader->app_table->apps;
    const char *word;

    if (require_count(reader))
        return -EINVAL;
    for (uint32_t i = 0; i < reader->app_table->count; i++) {
        if (read_value(reader, i, &word))
            return -EINVAL;
        if (snprintf(apps[i].name, SWAP_NAME_SIZE, "%s", word) >= SWAP_NAME_SIZE)
            return REFUSE(reader, "a name has at most %d characters", SWAP_NAME_SIZE - 1);
        if (!is_printable(word))
            return REFUSE(reader, "a name is of printable ASCII characters");
        for (uint32_t j = 0; j < i; j++) {
            if (strcmp(apps[i].name, apps[j].name) == 0)
                return REFUSE(reader, "two applications are named '%s'", apps[i].name);
        }
    }
    reader->has_names = true;
    return 0;
}

static int read_for_each(struct reader *reader, int32_t low, int32_t high, int32_t *numbers)
{
    return require_count(reader)
               ? -EINVAL
               : read_numbers(reader, reader->app_table->count, low, high, numbers);
}

static int read_core_counts(struct reader *reader)
{
    reader->has_core_counts = true;
    return read_for_each(reader, 0, MAX_CORES_EACH, reader->core_counts);
}

static int read_owners(struct reader *reader)
{
    uint8_t *owners = memset(reader->app_table->owners, 0, SWAP_CORES);
    uint32_t index = 0;

    if (!reader->has_core_counts)
        return REFUSE(reader, "ProcThreadsNum must come before ProcCoresAllocation");
    for (uint32_t i = 0; i < reader->app_table->count; i++) {
        for (int32_t j = 0, core; j < reader->core_counts[i]; j++) {
            if (read_number(reader, index++, 0, SWAP_CORES - 1, &core))
                return -EINVAL;
            if (owners[core] && owners[core] != i + 1)
                return REFUSE(reader, "core %d is given to two applications", core);
            owners[core] = i + 1;
        }
    }
    return 0;
}

static int read_weights(struct reader *reader)
{
    int32_t weights[APP_TABLE_SIZE] = {0};
    int error = read_for_each(reader, 1, SWAP_MAX_WEIGHT, weights);

    for (uint32_t i = 0; i < reader->app_table->count; i++)
        reader->app_table->apps[i].weight = weights[i];
    return error;
}

static int read_critical(struct reader *reader)
{
    int32_t answers[APP_TABLE_SIZE] = {0};
    int error = read_for_each(reader, 0, 1, answers);

    for (uint32_t i = 0; i < reader->app_table->count; i++)
        reader->app_table->apps[i].is_critical = answers[i];
    return error;
}

/* Takes a path as /proc/PID/cgroup or systemctl shows it, or as the cgroup's folder. */
static int read_cgroup(struct reader *reader, const char *word, char path[CGROUP_PATH_SIZE])
{
    const char *rest = word + (strncmp(word, "0::", 3) == 0 ? 3 : 0);
    size_t length = 0;

    if (strncmp(rest, CGROUP_ROOT "/", sizeof(CGROUP_ROOT)) == 0 || strcmp(rest, CGROUP_ROOT) == 0)
        rest += strlen(CGROUP_ROOT);
    for (size_t part; *(rest += strspn(rest, "/")); rest += part) {
        part = strcspn(rest, "/");
        if (length + 1 + part >= CGROUP_PATH_SIZE)
            return REFUSE(reader, "a cgroup's path has at most %d characters",
                          CGROUP_PATH_SIZE - 1);
        length += sprintf(path + length, "/%.*s", (int)part, rest);
    }
    if (!length)
        return REFUSE(reader, "the root cgroup cannot be an application; '-' means no cgroup");
    if (!is_cgroup_path(path))
        return REFUSE(reader, "a cgroup's path is of printable ASCII characters, and has no "
                              "'.' or '..' between its slashes");
    return 0;
}

static int read_cgroups(struct reader *reader)
{
    char(*cgroups)[CGROUP_PATH_SIZE] =
        memset(reader->app_table->cgroups, 0, sizeof(reader->app_table->cgroups));
    const char *word;

    if (require_count(reader))
        return -EINVAL;
    for (uint32_t i = 0; i < reader->app_table->count; i++) {
        if (read_value(reader, i, &word) ||
            (strcmp(word, "-") != 0 && read_cgroup(reader, word, cgroups[i])))
            return -EINVAL;
        for (uint32_t j = 0; *cgroups[i] && j < i; j++) {
            if (strcmp(cgroups[i], cgroups[j]) == 0)
                return REFUSE(reader, "two applications have the cgroup '%.200s'", cgroups[i]);
        }
    }
    return 0;
}

int app_table_parse(char *text, size_t size, const char *name, struct app_table *app_table,
                    struct reason *reason)
{
    static const struct keyword keywords[] = {
        {"ProcInfo", NULL},
        {"AppsNum", read_count},
        {"MaxNameLength", read_name_length},
        {"ProcName", read_names},
        {"ProcThreadsNum", read_core_counts},
        {"ProcCoresAllocation", read_owners},
        {"ProcCgroups", read_cgroups},
        {"ProcCgroup", read_cgroups}, /* Otherwise this slip and its paths would pass as prose. */
        {"ProcWeights", read_weights},
        {"ProcLatencyCritical", read_critical},
        {0},
    };
    struct reader reader = {
        .name = name, .keywords = keywords, .reason = reason, .app_table = app_table};

    *app_table = (struct app_table){0};
    for (size_t i = 0; i < APP_TABLE_SIZE; i++)
        app_table->apps[i].weight = 1;
    if (parse(&reader, text, size))
        return -EINVAL;
    if (!reader.has_count || (app_table->count && !reader.has_names))
        return REFUSE(&reader, "%s is missing", reader.has_count ? "ProcName" : "AppsNum");
    return 0;
}

static int read_cores(struct reader *reader)
{
    return read_numbers(reader, SWAP_THREADS, 0, SWAP_CORES - 1, reader->tuning->cores);
}

static int read_threshold(struct reader *reader)
{
    return read_number(reader, 0, -INT32_MAX, INT32_MAX, &reader->tuning->threshold);
}

static int read_maintain_time(struct reader *reader)
{
    return read_number(reader, 0, 0, 1000000, &reader->tuning->maintain_s);
}

static int read_boundaries(struct reader *reader)
{
    int32_t *boundaries = reader->tuning->boundaries;

    if (read_number(reader, 0, -INT32_MAX, 0, boundaries))
        return -EINVAL;
    for (uint32_t i = 1; i < SWAP_THREADS; i++) {
        if (read_number(reader, i, i == 1 ? 1 : boundaries[i - 1] + 1, MAX_BOUNDARY,
                        &boundaries[i]))
            return -EINVAL;
    }
    return 0;
}

static int read_check_time(struct reader *reader)
{
    return read_number(reader, 0, 1, 3600000, &reader->tuning->check_ms);
}

static int read_poll_times(struct reader *reader)
{
    return read_number(reader, 0, 1, 1000000, &reader->tuning->poll_times);
}

int tuning_parse(char *text, size_t size, const char *name, struct tuning *tuning,
                 struct reason *reason)
{
    static const struct keyword keywords[] = {
        {"SchedulerInfo", NULL},
        {"SchedulerCores", read_cores},
        {"SchedulerThreshold", read_threshold},
        {"SchedulerAutoMaintainTime", read_maintain_time},
        {"SchedulerPolicyBoundary", read_boundaries},
        {"SchedulerCheckDuration", read_check_time},
        {"SchedulerPollTimes", read_poll_times},
        {0},
    };
    struct reader reader = {.name = name, .keywords = keywords, .reason = reason, .tuning = tuning};

    *tuning = (struct tuning)DEFAULT_TUNING;
    tuning->threshold = 0; /* RemoteSwap's default when the file has none. */
    return parse(&reader, text, size);
}
