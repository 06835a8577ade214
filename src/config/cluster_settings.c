#include "config/cluster_settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_URL 300

/* A URL must not hold a password, which would appear in every message that names the member. */
static bool is_url(const char *text, size_t length)
{
    size_t scheme = !strncasecmp(text, "https://", 8)  ? 8
                    : !strncasecmp(text, "http://", 7) ? 7
                                                       : 0;

    return scheme && length > scheme && length <= LONGEST_URL && !memchr(text, '@', length);
}

int cluster_set_members(struct cluster_settings *settings, const char *text, struct reason *reason)
{
    size_t used = 0;

    for (size_t span; *(text += strspn(text, ", \t")) || !used; text += span) {
        size_t length = span = strcspn(text, ", \t");

        while (length && text[length - 1] == '/')
            length--;
        if (!is_url(text, length) || used + length + 2 > sizeof(settings->members))
            return reason_set(reason, -EINVAL,
                              "give a few URLs such as https://etcd-1:2379, with commas between");
        used += sprintf(settings->members + used, "%s%.*s", used ? "," : "", (int)length, text);
    }
    return 0;
}

int cluster_set_prefix(struct cluster_settings *settings, const char *text, struct reason *reason)
{
    size_t length = strlen(text);

    if (!length || length + 2 > sizeof(settings->prefix))
        return reason_set(reason, -EINVAL, "give 1 to %zu bytes", sizeof(settings->prefix) - 2);
    snprintf(settings->prefix, sizeof(settings->prefix), "%s%s", text,
             text[length - 1] == '/' ? "" : "/");
    return 0;
}

int cluster_set_path(char path[PATH_MAX], const char *text, struct reason *reason)
{
    if (access(text, R_OK))
        return reason_set(reason, -EINVAL, "give a file that the daemon can read (%s)",
                          strerror(errno));
    snprintf(path, PATH_MAX, "%s", text);
    return 0;
}

int cluster_settings_check(const struct cluster_settings *settings, struct reason *reason)
{
    bool asks_for_tls =
        *settings->authority_path || *settings->certificate_path || *settings->key_path;

    if (!*settings->members && (asks_for_tls || *settings->credentials_path))
        return reason_set(reason, -EINVAL, "the files for etcd are of no use without --etcd");
    if (asks_for_tls && strcasestr(settings->members, "http://"))
        return reason_set(reason, -EINVAL,
                          "with the files for TLS, each URL of --etcd must be https");
    if (*settings->key_path && !*settings->certificate_path)
        return reason_set(reason, -EINVAL, "--etcd-key needs --etcd-cert");
    return 0;
}
