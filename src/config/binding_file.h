/*
 * A binding makes a cgroup a tenant. Each binding is a file in a subfolder of the daemon's folder.
 * A scheduler therefore never waits for the daemon, and a job stays bound while the daemon
 * restarts. docs/reference/bindings.md describes the format. The module has no state.
 */
#pragma once

#include "config/rulebook.h"

#define BINDINGS_FOLDER "bindings"
#define BINDING_SUFFIX ".json"
#define BINDING_FILE_NAME_SIZE (LIMIT_NAME_SIZE + sizeof(BINDING_SUFFIX))
/* A minimum needs the daemon's admission control, so only `fairverbs tenant set` can give it. */
#define BINDING_TERMS (((1U << TENANT_TERM_COUNT) - 1) & ~(1U << TERM_MIN_RATE))

struct binding_file {
    /* Random, and the tenant's run id. A file that gets another id is another binding. */
    uint64_t id;
    char tenant[LIMIT_NAME_SIZE];
    char account[LIMIT_NAME_SIZE]; /* Empty: the account of the first process that connects. */
    char cgroup[RULE_CGROUP_SIZE]; /* Empty until the job has a cgroup. */
    struct terms terms;
};

/* Whether a name in the subfolder is that of a binding. */
bool binding_file_is_named(const char *name);

/*
 * `folder` is the subfolder. These return 0, or a negative errno with the cause. A write replaces
 * the file atomically, and the writer holds an exclusive flock() on the subfolder.
 */
int binding_file_read(int folder, const char *name, struct binding_file *binding,
                      struct reason *reason);
int binding_file_write(int folder, const char *name, const struct binding_file *binding,
                       struct reason *reason);
