#include "config/rulebook.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/units.h"
#include "params/tenant_spec.h"
#include "params/terms.h"

#define SAFE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

int rulebook_add_section(struct rulebook *rulebook, const char *name, int line_number,
                         struct reason *reason)
{
    struct account_section section = {.line_number = line_number};

    if (tenant_name_parse(name, section.name, reason) || strchr(name, '*') != strrchr(name, '*'))
        return reason_set(
            reason, -EINVAL,
            "name the account, as in [account alice] or [account job-*], with one * at most");
    if (rulebook->count == RULEBOOK_MAX_SECTIONS)
        return reason_set(reason, -EINVAL, "there may be %d account sections at most",
                          RULEBOOK_MAX_SECTIONS);

    struct account_section *grown =
        reallocarray(rulebook->sections, rulebook->count + 1, sizeof(section));
    if (!grown)
        return reason_set(reason, -ENOMEM, "out of memory");
    rulebook->sections = grown;
    grown[rulebook->count++] = section;
    return 0;
}

void rulebook_free(struct rulebook *rulebook)
{
    free(rulebook->sections);
    *rulebook = (struct rulebook){0};
}

static bool find_id(const char *name, bool is_group, uint64_t *id)
{
    const struct passwd *user = is_group ? NULL : getpwnam(name);
    const struct group *group = is_group ? getgrnam(name) : NULL;

    *id = user ? user->pw_uid : group ? group->gr_gid : 0;
    return user || group;
}

static int parse_ids(struct id_ranges *ranges, const char *list, bool is_group,
                     struct reason *reason)
{
    while (list) {
        const char *rest = list, *comma = strchr(list, ',');
        char name[LIMIT_NAME_SIZE] = "";
        uint64_t first, last;

        if (ranges->count == RULE_MAX_RANGES)
            return reason_set(reason, -EINVAL, "give %d at most, and the rest in another section",
                              RULE_MAX_RANGES);
        if (units_parse_range(&rest, UINT32_MAX, &first, &last)) {
            sscanf(list, " %63[^,]", name);
            while (*name && strchr(" \t", name[strlen(name) - 1]))
                name[strlen(name) - 1] = '\0';
            if (!find_id(name, is_group, &first))
                return reason_set(
                    reason, -EINVAL,
                    "there is no %s '%s'; give names, numbers or ranges such as 2000-2999",
                    is_group ? "group" : "user", name);
            last = first;
        }
        ranges->all[ranges->count].first = first;
        ranges->all[ranges->count++].last = last;
        list = comma ? comma + 1 : NULL;
    }
    return 0;
}

int cgroup_pattern_parse(const char *text, char pattern[RULE_CGROUP_SIZE], struct reason *reason)
{
    size_t length = strlen(text);

    while (length && text[length - 1] == '/')
        length--;
    if (*text != '/' || !length || length >= RULE_CGROUP_SIZE)
        return reason_set(reason, -EINVAL,
                          "give a path as /proc/PID/cgroup shows it, such as "
                          "/system.slice/slurmstepd.scope/job_*");
    memcpy(pattern, text, length);
    pattern[length] = '\0';
    return 0;
}

/* Rates apply to each port, so a second function of one parent would double an account's rates. */
static int check_function(const struct rulebook *rulebook, const char *account,
                          const struct virtual_function *function, struct reason *reason)
{
    for (size_t i = 0; i < rulebook->count; i++) {
        const struct account_section *other = &rulebook->sections[i];

        for (uint32_t j = 0; j < other->function_count; j++) {
            if (strcmp(other->functions[j].parent, function->parent) != 0)
                continue;
            if (strcmp(other->name, account) == 0)
                return reason_set(reason, -EINVAL, "an account can have only one function of %s",
                                  function->parent);
            if (other->functions[j].index == function->index)
                return reason_set(reason, -EINVAL, "%s/%u already belongs to account '%s'",
                                  function->parent, function->index, other->name);
        }
    }
    return 0;
}

static int parse_functions(const struct rulebook *rulebook, struct account_section *section,
                           const char *list, struct reason *reason)
{
    if (section_is_pattern(section))
        return reason_set(reason, -EINVAL,
                          "'%s' stands for any number of accounts, so it can have no vf",
                          section->name);
    do {
        size_t length = strcspn(list, ",");
        struct virtual_function function;

        if (section->function_count == SECTION_MAX_FUNCTIONS)
            return reason_set(reason, -EINVAL, "give %d at most, and the rest in another section",
                              SECTION_MAX_FUNCTIONS);
        if (virtual_function_parse(list, length, &function, reason) ||
            check_function(rulebook, section->name, &function, reason))
            return -EINVAL;
        section->functions[section->function_count++] = function;
        list += length;
    } while (*list++);
    return 0;
}

int rulebook_set(struct rulebook *rulebook, const char *key, const char *value,
                 struct reason *reason)
{
    struct account_section *section = &rulebook->sections[rulebook->count - 1];

    if (strcasecmp(key, "uid") == 0)
        return parse_ids(&section->uids, value, false, reason);
    if (strcasecmp(key, "gid") == 0)
        return parse_ids(&section->gids, value, true, reason);
    if (strcasecmp(key, "cgroup") == 0)
        return cgroup_pattern_parse(value, section->cgroup, reason);
    if (strcasecmp(key, "vf") == 0)
        return parse_functions(rulebook, section, value, reason);
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (strcasecmp(key, term_specs[term].key) == 0)
            return terms_parse(&section->terms, term, value, reason);
    }
#define X(name, key, ...) ", " key
    return reason_set(reason, -EINVAL, "the keys are uid, gid, cgroup, vf" TERMS(X));
#undef X
}

int rulebook_check_section(const struct account_section *section, struct reason *reason)
{
    if (section_is_pattern(section) && section_has_rule(section) && !strchr(section->cgroup, '*'))
        return reason_set(reason, -EINVAL,
                          "the * in '%s' is filled in from a * in its cgroup, which has none",
                          section->name);
    if (section_is_pattern(section) && section->terms.values[TERM_MIN_RATE])
        return reason_set(reason, -EINVAL,
                          "'%s' stands for any number of accounts, so it can have no min-rate",
                          section->name);
    return 0;
}

/* Whether any of the ids is in a range. An empty list of ranges is no condition, and matches. */
static bool includes(const struct id_ranges *ranges, const uint32_t *ids, size_t count)
{
    for (uint32_t i = 0; i < ranges->count; i++) {
        for (size_t j = 0; j < count; j++) {
            if (ids[j] >= ranges->all[i].first && ids[j] <= ranges->all[i].last)
                return true;
        }
    }
    return !ranges->count;
}

/* The text that the last * of a pattern has matched. */
struct wildcard_match {
    const char *start;
    size_t length;
};

/*
 * Whether the pattern matches the path or one of its ancestors. A newline or a zero ends the path.
 * A * matches within one component.
 */
// NOLINTNEXTLINE(misc-no-recursion): once for each * that the operator wrote.
static bool matches_path(const char *pattern, const char *path, struct wildcard_match *capture)
{
    for (; *pattern && *pattern != '*'; pattern++, path++) {
        if (*pattern != *path)
            return false;
    }
    if (!*pattern)
        return strchr("/\n", *path);
    for (size_t length = 0; length <= strcspn(path, "/\n"); length++) {
        if (matches_path(pattern + 1, path + length, capture)) {
            if (!capture->start)
                *capture = (struct wildcard_match){path, length};
            return true;
        }
    }
    return false;
}

/* Each line has the form ID:CONTROLLERS:PATH, and only the path contains a slash. */
static bool is_in_cgroup(const char *pattern, const char *cgroups, struct wildcard_match *capture)
{
    for (const char *path = cgroups; (path = strchr(path, '/')); path += strcspn(path, "\n")) {
        if (matches_path(pattern, path, capture))
            return true;
    }
    return false;
}

bool cgroup_pattern_matches(const char *pattern, const char *cgroups)
{
    return is_in_cgroup(pattern, cgroups, &(struct wildcard_match){0});
}

bool rulebook_has_cgroup_rule(const struct rulebook *rulebook)
{
    for (size_t i = 0; i < rulebook->count; i++) {
        if (*rulebook->sections[i].cgroup)
            return true;
    }
    return false;
}

static bool has_same_rule(const struct account_section *a, const struct account_section *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->cgroup, b->cgroup) == 0 &&
           memcmp(&a->uids, &b->uids, sizeof(a->uids)) == 0 &&
           memcmp(&a->gids, &b->gids, sizeof(a->gids)) == 0;
}

void rulebook_inherit_matches(struct rulebook *rulebook, const struct rulebook *previous)
{
    for (size_t i = 0; i < previous->count; i++) {
        for (size_t j = 0; previous->sections[i].has_matched && j < rulebook->count; j++)
            rulebook->sections[j].has_matched |=
                has_same_rule(&previous->sections[i], &rulebook->sections[j]);
    }
}

/*
 * Replaces the * in an account's name with the matched text. Of a text that is too long the end is
 * kept, because job ids differ at the end.
 */
static void expand_pattern(const char *pattern, struct wildcard_match capture,
                           char name[LIMIT_NAME_SIZE])
{
    size_t before = strcspn(pattern, "*");
    size_t length = min_u64(capture.length, LIMIT_NAME_SIZE - strlen(pattern));

    snprintf(name, LIMIT_NAME_SIZE, "%.*s%.*s%s", (int)before, pattern, (int)length,
             capture.start + capture.length - length, pattern + before + 1);
    for (char *each = name + before; each < name + before + length; each++) {
        if (!strchr(SAFE_CHARACTERS, *each))
            *each = '_';
    }
}

static bool has_rule_for_user(const struct account_section *section,
                              const struct identity *identity)
{
    return section_has_rule(section) &&
           includes(&section->uids, (uint32_t[]){identity->uid, identity->user}, 2) &&
           includes(&section->gids, identity->gids, identity->gid_count);
}

const struct account_section *rulebook_find_possible_rule(const struct rulebook *rulebook,
                                                          const struct identity *identity)
{
    for (size_t i = 0; i < rulebook->count; i++) {
        if (has_rule_for_user(&rulebook->sections[i], identity))
            return &rulebook->sections[i];
    }
    return NULL;
}

struct account_section *rulebook_assign(const struct rulebook *rulebook,
                                        const struct identity *identity, char name[LIMIT_NAME_SIZE])
{
    for (size_t i = 0; i < rulebook->count; i++) {
        struct account_section *section = &rulebook->sections[i];
        struct wildcard_match capture = {0};

        if (!has_rule_for_user(section, identity) ||
            (*section->cgroup && !is_in_cgroup(section->cgroup, identity->cgroups, &capture)))
            continue;
        if (section_is_pattern(section))
            expand_pattern(section->name, capture, name);
        else
            memcpy(name, section->name, LIMIT_NAME_SIZE);
        return section;
    }
    return NULL;
}

static bool section_covers(const struct account_section *section, const char *account)
{
    size_t before = strcspn(section->name, "*"), length = strlen(account);

    if (!section_is_pattern(section))
        return strcmp(section->name, account) == 0;

    const char *after = section->name + before + 1;
    return length >= before + strlen(after) && strncmp(section->name, account, before) == 0 &&
           strcmp(account + length - strlen(after), after) == 0;
}

struct terms rulebook_terms(const struct rulebook *rulebook, const char *account)
{
    struct terms by_pattern = {0}, by_name = {0};

    for (size_t i = 0; i < rulebook->count; i++) {
        const struct account_section *section = &rulebook->sections[i];

        if (section_covers(section, account))
            terms_overlay(section_is_pattern(section) ? &by_pattern : &by_name, &section->terms);
    }
    terms_overlay(&by_pattern, &by_name);
    return by_pattern;
}

bool rulebook_can_assign(const struct rulebook *rulebook, const char *account)
{
    for (size_t i = 0; i < rulebook->count; i++) {
        if (section_has_rule(&rulebook->sections[i]) &&
            section_covers(&rulebook->sections[i], account))
            return true;
    }
    return false;
}
