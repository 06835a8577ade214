/* How a daemon reaches its cluster's etcd. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/log.h"

#define CLUSTER_DEFAULT_PREFIX "/fairverbs/"

/* Each may be empty, but for the prefix. */
struct cluster_settings {
    char members[2048]; /* URLs with no slash at their ends, and with commas between. */
    char prefix[128];   /* It ends with a slash. */
    char authority_path[PATH_MAX], certificate_path[PATH_MAX], key_path[PATH_MAX],
        credentials_path[PATH_MAX];
};

/* Each takes a user's text, and returns 0 or -EINVAL with the form that was expected. */
int cluster_set_members(struct cluster_settings *settings, const char *text, struct reason *reason);
int cluster_set_prefix(struct cluster_settings *settings, const char *text, struct reason *reason);
int cluster_set_path(char path[PATH_MAX], const char *text, struct reason *reason);

/* Whether they fit together. Returns 0 or -EINVAL. */
int cluster_settings_check(const struct cluster_settings *settings, struct reason *reason);
