/* The configuration file's sections on accounts: who belongs to which, and on what terms. */
#pragma once

#include <sys/types.h>

#include "abi/terms.h"
#include "base/log.h"

#define RULEBOOK_MAX_SECTIONS 4096
#define RULE_MAX_RANGES 32
#define RULE_CGROUP_SIZE 200

struct id_ranges {
    uint32_t count;
    struct {
        uint32_t first, last;
    } all[RULE_MAX_RANGES];
};

struct account_section {
    int line_number;
    char name[LIMIT_NAME_SIZE]; /* A * in it stands for any text. */
    struct terms terms;

    /* Its rule takes a connection that meets all of these that are given, if any is. */
    struct id_ranges uids, gids;
    char cgroup[RULE_CGROUP_SIZE];
    bool has_matched; /* The daemon sets this once the rule has taken a connection. */
};

/* Zeroed memory is an empty one. */
struct rulebook {
    struct account_section *sections;
    size_t count;
};

/* The process at the other end of a connection. */
struct identity {
    uid_t uid;
    const gid_t *gids;
    size_t gid_count;
    const char *cgroups; /* As /proc/PID/cgroup has them. */
    uid_t user;          /* The owner of `uid` if that is a subordinate uid, and otherwise `uid`. */
};

/* Each of these three returns 0, or a negative errno with the cause. */

int rulebook_add_section(struct rulebook *rulebook, const char *name, int line_number,
                         struct reason *reason);
/* Adds to the last section. */
int rulebook_set(struct rulebook *rulebook, const char *key, const char *value,
                 struct reason *reason);
/* Whether the section makes sense as a whole. */
int rulebook_check_section(const struct account_section *section, struct reason *reason);

/* Returns 0, or -EINVAL with the cause. */
int cgroup_pattern_parse(const char *text, char pattern[RULE_CGROUP_SIZE], struct reason *reason);

void rulebook_free(struct rulebook *rulebook);

/* `cgroups` is as /proc/PID/cgroup has them. */
bool cgroup_pattern_matches(const char *pattern, const char *cgroups);

bool rulebook_has_cgroup_rule(const struct rulebook *rulebook);

/* For a reload: copies `has_matched` to each rule that the former rulebook has too. */
void rulebook_inherit_matches(struct rulebook *rulebook, const struct rulebook *previous);

/* Finds the first rule that takes the process, and names its account. Returns NULL if none does. */
struct account_section *rulebook_assign(const struct rulebook *rulebook,
                                        const struct identity *identity,
                                        char name[LIMIT_NAME_SIZE]);

static inline bool section_has_rule(const struct account_section *section)
{
    return section->uids.count || section->gids.count || *section->cgroup;
}

static inline bool section_is_pattern(const struct account_section *section)
{
    return strchr(section->name, '*');
}

/* What the patterns that match give, in their order, and over that what its own sections do. */
struct terms rulebook_terms(const struct rulebook *rulebook, const char *account);

/* Whether any section but `[account *]` is about it. */
bool rulebook_knows(const struct rulebook *rulebook, const char *account);
