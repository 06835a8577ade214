/* The settings with which the daemon reaches its cluster's etcd. The module has no state. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/log.h"

#define CLUSTER_DEFAULT_PREFIX "/fairverbs/"

/* Every field but `prefix` may be empty. */
struct cluster_settings {
    char members[2048]; /* Comma-separated URLs, without trailing slashes. */
    char prefix[128];   /* The prefix of the cluster's keys, ending in a slash. */
    char authority_path[PATH_MAX], certificate_path[PATH_MAX], key_path[PATH_MAX],
        credentials_path[PATH_MAX];
};

/* These three parse a user's text, and return 0 or -EINVAL with the form that was expected. */
int cluster_set_members(struct cluster_settings *settings, const char *text, struct reason *reason);
int cluster_set_prefix(struct cluster_settings *settings, const char *text, struct reason *reason);
int cluster_set_path(char path[PATH_MAX], const char *text, struct reason *reason);

/* Checks that the settings are consistent. Returns 0 or -EINVAL. */
int cluster_settings_check(const struct cluster_settings *settings, struct reason *reason);
