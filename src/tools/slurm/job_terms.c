#include "tools/slurm/job_terms.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "ipc/folder.h"
#include "params/terms.h"
#include "sched/class.h"

void site_init(struct site *site)
{
    *site = (struct site){.folder = FOLDER_OF_SYSTEM};
}

static int parse_term(enum term term, const char *text, uint64_t *value, struct reason *reason)
{
    struct terms terms = {0};
    int error = terms_parse(&terms, term, text, reason);

    if (!error)
        *value = terms.values[term];
    return error;
}

static int set_account(struct site *site, const char *text, struct reason *reason)
{
    site->uses_slurm_accounts = strcasecmp(text, "slurm") == 0;
    if (site->uses_slurm_accounts || strcasecmp(text, "user") == 0)
        return 0;
    return reason_set(reason, -EINVAL, "give user or slurm");
}

static int set_classes(struct site *site, const char *list, struct reason *reason)
{
    site->refused_classes = ~(1U << CLASS_IDLE);
    for (const char *next = list; next; next = strchr(next, ','), next += next != NULL) {
        char word[LIMIT_NAME_SIZE];
        uint64_t class;

        snprintf(word, sizeof(word), "%.*s", (int)strcspn(next, ","), next);
        if (parse_term(TERM_CLASS, word, &class, reason))
            return -EINVAL;
        site->refused_classes &= ~(1U << class);
    }
    return 0;
}

static int set_folder(struct site *site, const char *text, struct reason *reason)
{
    if (*text != '/' || strlen(text) >= sizeof(site->folder))
        return reason_set(reason, -EINVAL, "give an absolute path");
    snprintf(site->folder, sizeof(site->folder), "%s", text);
    return 0;
}

/* Returns the value if the argument has that key, and otherwise NULL. */
static const char *value_of(const char *argument, const char *key)
{
    size_t length = strlen(key);

    return strncasecmp(argument, key, length) == 0 && argument[length] == '='
               ? argument + length + 1
               : NULL;
}

int site_set(struct site *site, const char *argument, struct reason *reason)
{
    const char *text;

    if ((text = value_of(argument, "account")))
        return set_account(site, text, reason);
    if ((text = value_of(argument, "max-weight")))
        return parse_term(TERM_WEIGHT, text, &site->max_weight, reason);
    if ((text = value_of(argument, "max-rate")))
        return parse_term(TERM_MAX_RATE, text, &site->max_rate_bps, reason);
    if ((text = value_of(argument, "classes")))
        return set_classes(site, text, reason);
    if ((text = value_of(argument, "dir")))
        return set_folder(site, text, reason);
    return reason_set(reason, -EINVAL,
                      "write KEY=VALUE; the keys are account, max-weight, max-rate, classes, dir");
}

/*
 * In a user's own account, a job's weight takes bandwidth only from that user's other jobs. In a
 * Slurm account it takes bandwidth from other users, so the site must allow weights there.
 */
static uint64_t max_weight(const struct site *site)
{
    if (site->max_weight)
        return site->max_weight;
    return site->uses_slurm_accounts ? 1 : LIMIT_WEIGHT;
}

static int refuse_class(const struct site *site, struct reason *reason)
{
    char allowed[64] = "", *end = allowed;

    for (enum load_class class = 0; class < CLASS_COUNT; class ++) {
        if (class != CLASS_IDLE && !(site->refused_classes >> class & 1))
            end += sprintf(end, "%s%s", end == allowed ? "only " : " and ", class_name(class));
    }
    return reason_set(reason, -EINVAL, "this site allows %s", *allowed ? allowed : "no class");
}

int job_terms_set(struct terms *terms, const struct site *site, enum term term, const char *text,
                  struct reason *reason)
{
    uint64_t value;

    if (parse_term(term, text, &value, reason))
        return -EINVAL;
    if (term == TERM_WEIGHT && value > max_weight(site))
        return reason_set(reason, -EINVAL, "this site allows at most %" PRIu64, max_weight(site));
    if (term == TERM_MAX_RATE && stricter(value, site->max_rate_bps) != value)
        return reason_set(reason, -EINVAL, "this site allows at most %s",
                          term_format(term, site->max_rate_bps).text);
    if (term == TERM_CLASS && site->refused_classes >> value & 1)
        return refuse_class(site, reason);
    terms_set(terms, term, value);
    return 0;
}
