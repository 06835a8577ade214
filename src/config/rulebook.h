/*
 * The [account] sections of the configuration file: the rules that assign a connection to an
 * account, and each account's terms. The module takes no lock. The daemon holds its registry's lock
 * while it matches connections against the running rulebook, and while it replaces that rulebook.
 */
#pragma once

#include <sys/types.h>

#include "abi/terms.h"
#include "base/log.h"
#include "params/virtual_function.h"

#define RULEBOOK_MAX_SECTIONS 4096
#define RULE_MAX_RANGES 32
#define RULE_CGROUP_SIZE 200
#define SECTION_MAX_FUNCTIONS 16

struct id_ranges {
    uint32_t count;
    struct {
        uint32_t first, last;
    } all[RULE_MAX_RANGES];
};

struct account_section {
    int line_number;
    char name[LIMIT_NAME_SIZE]; /* A * in the name matches any text. */
    struct terms terms;
    /* The virtual functions to which `fairverbs enforce` gives the account's rates. */
    uint32_t function_count;
    struct virtual_function functions[SECTION_MAX_FUNCTIONS];

    /*
     * The section's rule. A connection matches if it meets every condition that is given. A section
     * that gives no condition has no rule.
     */
    struct id_ranges uids, gids;
    char cgroup[RULE_CGROUP_SIZE];
    bool has_matched; /* The daemon sets it once the rule has matched a connection. */
};

/* A zeroed rulebook is empty. */
struct rulebook {
    struct account_section *sections;
    size_t count;
};

/* The process at the other end of a connection. */
struct identity {
    uid_t uid;
    const gid_t *gids;
    size_t gid_count;
    const char *cgroups; /* The contents of /proc/PID/cgroup. */
    uid_t user;          /* The owner of `uid` if that is a subordinate uid, and otherwise `uid`. */
};

/* The next three functions return 0, or a negative errno with the cause. */

int rulebook_add_section(struct rulebook *rulebook, const char *name, int line_number,
                         struct reason *reason);
/* Sets a key of the last section. */
int rulebook_set(struct rulebook *rulebook, const char *key, const char *value,
                 struct reason *reason);
/* Checks that a complete section is consistent. */
int rulebook_check_section(const struct account_section *section, struct reason *reason);

/* Returns 0, or -EINVAL with the cause. */
int cgroup_pattern_parse(const char *text, char pattern[RULE_CGROUP_SIZE], struct reason *reason);

void rulebook_free(struct rulebook *rulebook);

/* `cgroups` is the contents of /proc/PID/cgroup. A cgroup below a matching one matches too. */
bool cgroup_pattern_matches(const char *pattern, const char *cgroups);

bool rulebook_has_cgroup_rule(const struct rulebook *rulebook);

/* For a reload: copies `has_matched` to each rule that is unchanged from the previous rulebook. */
void rulebook_inherit_matches(struct rulebook *rulebook, const struct rulebook *previous);

/*
 * Returns the first section whose rule matches the process, and gives the account's name. Returns
 * NULL if no rule matches.
 */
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

/*
 * Returns an account's terms. Sections whose pattern matches the name apply first, in the file's
 * order, and sections with the exact name override them.
 */
struct terms rulebook_terms(const struct rulebook *rulebook, const char *account);

/*
 * Returns the first section whose rule matches the process in some cgroup, or NULL. The process's
 * own cgroups are ignored.
 */
const struct account_section *rulebook_find_possible_rule(const struct rulebook *rulebook,
                                                          const struct identity *identity);

/* Whether some rule can put a process in the account. */
bool rulebook_can_assign(const struct rulebook *rulebook, const char *account);
