#include "tools/kubernetes/pod.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "params/terms.h"
#include "tools/common/json_fields.h"
#include "tools/kubernetes/api_server.h"

/*
 * The kubelet's record of who holds which devices. Its PodResources API would not do, because that
 * API leaves out init containers.
 */
#define CHECKPOINT "device-plugins/kubelet_internal_checkpoint"
#define MAX_CGROUP_DEPTH 6
#define UID_DIGITS_IN_NAME 8

/* Adds the units of one container to the set of its pod. The ids are grouped by NUMA node. */
static void add_units(json_t *units_by_pod, json_t *entry)
{
    const char *uid = text_at_or(entry, "PodUID", ""), *numa_node;
    json_t *ids, *id;
    size_t i;

    if (!json_object_get(units_by_pod, uid))
        json_object_set_new(units_by_pod, uid, json_object());
    json_object_foreach (json_object_get(entry, "DeviceIDs"), numa_node, ids) {
        json_array_foreach (ids, i, id)
            json_object_set(json_object_get(units_by_pod, uid), json_string_value(id), json_true());
    }
}

/* A container can reuse an init container's units, so each id counts once. */
static int find_holder(struct pod *pod, const char *kubelet_folder, const char *unit_id,
                       struct reason *reason)
{
    char path[PATH_MAX];
    json_error_t syntax;
    json_t *entry, *units;
    const char *uid;
    size_t i;

    snprintf(path, sizeof(path), "%s/" CHECKPOINT, kubelet_folder);

    json_t *checkpoint = json_load_file(path, JSON_DECODE_INT_AS_REAL, &syntax);
    if (!checkpoint)
        return reason_set(reason, -EIO, "cannot read %.200s: %s", path, syntax.text);

    json_t *entries = json_object_get(json_object_get(checkpoint, "Data"), "PodDeviceEntries");
    json_t *units_by_pod = json_object();
    json_array_foreach (entries, i, entry) {
        if (strcmp(text_at_or(entry, "ResourceName", ""), RESOURCE_NAME) == 0)
            add_units(units_by_pod, entry);
    }
    json_object_foreach (units_by_pod, uid, units) {
        if (json_object_get(units, unit_id)) {
            snprintf(pod->uid, sizeof(pod->uid), "%s", uid);
            terms_set(&pod->binding.terms, TERM_WEIGHT, json_object_size(units));
        }
    }
    json_decref(units_by_pod);
    json_decref(checkpoint);
    return *pod->uid ? 0
                     : reason_set(reason, -ENOENT, "no pod holds %.60s in %.250s", unit_id, path);
}

/* Under cgroup v1 a pod has the same path in each hierarchy. Returns the length of `root`. */
static int find_cgroup_root(const struct agent_settings *settings, char root[PATH_MAX])
{
    snprintf(root, PATH_MAX, "%s/fs/cgroup/cgroup.controllers", settings->sysfs);

    bool is_unified = access(root, F_OK) == 0;
    return snprintf(root, PATH_MAX, "%s/fs/cgroup%s", settings->sysfs, is_unified ? "" : "/memory");
}

/*
 * The cgroup's name is podUID, or under the systemd driver ...-podUID.slice with underscores in the
 * uid. The search takes the outermost match, because a container may create cgroups below its own.
 */
static int find_cgroup(struct pod *pod, const struct agent_settings *settings,
                       struct reason *reason)
{
    char pattern[2 * PATH_MAX], name[4 * POD_UID_SIZE] = "", *end = name;
    int root_length = find_cgroup_root(settings, pattern);
    char *level = pattern + strlen(pattern);
    glob_t found;

    for (const char *at = pod->uid; *at; at++)
        end = *at == '-' ? stpcpy(end, "[-_]") : mempcpy(end, at, 1);
    for (int depth = 1; depth <= MAX_CGROUP_DEPTH; depth++, level += strlen("/*")) {
        sprintf(level, "/*pod%s*", name);
        if (glob(pattern, 0, NULL, &found) == 0) {
            int error =
                cgroup_pattern_parse(found.gl_pathv[0] + root_length, pod->binding.cgroup, reason);

            globfree(&found);
            return error;
        }
    }
    return reason_set(reason, -ENOENT,
                      "the pod has no cgroup in %.*s; the kubelet needs cgroupsPerQOS", root_length,
                      pattern);
}

int pod_find(struct pod *pod, const struct agent_settings *settings, const char *unit_id,
             struct reason *reason)
{
    *pod = (struct pod){0};

    int error = find_holder(pod, settings->kubelet_folder, unit_id, reason);
    return error ? error : find_cgroup(pod, settings, reason);
}

bool pod_has_ended(const struct agent_settings *settings, const char *cgroup)
{
    char root[PATH_MAX], path[2 * PATH_MAX];

    find_cgroup_root(settings, root);
    snprintf(path, sizeof(path), "%s%s", root, cgroup);
    return access(path, F_OK) && errno == ENOENT;
}

static int read_annotation(struct terms *terms, const char *key, const json_t *value,
                           struct reason *reason)
{
    static const enum term allowed[] = {TERM_MAX_RATE, TERM_MAX_MESSAGE_RATE, TERM_CLASS};
    const char *text = json_string_value(value);
    struct reason cause;

    if (strncasecmp(key, ANNOTATION_PREFIX, strlen(ANNOTATION_PREFIX)) != 0)
        return 0;
    for (size_t i = 0; text && i < ARRAY_SIZE(allowed); i++) {
        if (strcasecmp(key + strlen(ANNOTATION_PREFIX), term_specs[allowed[i]].key) != 0)
            continue;
        if (terms_parse(terms, allowed[i], text, &cause))
            return reason_set(reason, -EINVAL, "annotation %s '%.60s': %s", key, text, cause.text);
        return 0;
    }
    return reason_set(reason, -EINVAL,
                      "annotation %s is unknown; give max-rate, max-message-rate or class", key);
}

/* A name that is too long for a tenant is cut, and ends with the start of the uid. */
static void name_tenant(struct pod *pod, const char *name)
{
    char *tenant = pod->binding.tenant;

    if (snprintf(tenant, LIMIT_NAME_SIZE, "%s", name) >= LIMIT_NAME_SIZE)
        sprintf(tenant + LIMIT_NAME_SIZE - UID_DIGITS_IN_NAME - sizeof("~"), "~%.*s",
                UID_DIGITS_IN_NAME, pod->uid);
}

int pod_describe(struct pod *pod, const struct agent_settings *settings, struct reason *reason)
{
    json_t *metadata = api_server_read_pod(settings->node, pod->uid, reason), *value;
    const char *key;

    if (!metadata)
        return -EIO;
    name_tenant(pod, text_at_or(metadata, "name", pod->uid));

    int error =
        account_name_parse(text_at_or(metadata, "namespace", ""), pod->binding.account, reason);
    json_object_foreach (json_object_get(metadata, "annotations"), key, value) {
        if (!error)
            error = read_annotation(&pod->binding.terms, key, value, reason);
    }
    json_decref(metadata);
    return error;
}
