/* Finds pods in copies of a kubelet's checkpoint, and of the cgroups of each driver and version. */
#include "tools/kubernetes/pod.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../unit/unit.h"

#define UID "2a256bdd-b25a-4ca9-b380-673b3d71a004"
#define SLICE "pod2a256bdd_b25a_4ca9_b380_673b3d71a004.slice"
#define ENTRY(uid, resource, ids)                                                                 \
    "{\"PodUID\": \"" uid "\", \"ResourceName\": \"" resource "\", \"DeviceIDs\": {\"-1\": [" ids \
    "]}}"

/* The pod's second container reuses a unit of its init container. */
// clang-format off
static const char checkpoint[] =
    "{\"Data\": {\"PodDeviceEntries\": ["
    ENTRY(UID, RESOURCE_NAME, "\"unit-1\", \"unit-2\"") ","
    ENTRY("neighbour", RESOURCE_NAME, "\"unit-0\"") ","
    ENTRY(UID, RESOURCE_NAME, "\"unit-2\", \"unit-7\"") ","
    ENTRY(UID, "other/device", "\"unit-9\"")
    "]}, \"Checksum\": 18446744073709551615}";
// clang-format on

static const struct agent_settings settings = {.kubelet_folder = ".", .sysfs = "."};
static char work[PATH_MAX];

/* Creates the file, and the folders above it. */
static void write_file(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }

    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int enter_node(void **state)
{
    (void)state;
    snprintf(work, sizeof(work), "/tmp/fairverbs-test.XXXXXX");
    if (!mkdtemp(work) || chdir(work))
        return -1;
    write_file("device-plugins", "kubelet_internal_checkpoint", checkpoint);
    return 0;
}

static int leave_node(void **state)
{
    (void)state;
    return chdir("/") || nftw(work, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void expect_found(const char *root, const char *cgroup)
{
    char folder[PATH_MAX];
    struct reason reason;
    struct pod pod;

    snprintf(folder, sizeof(folder), "%s%s", root, cgroup);
    assert_true(pod_has_ended(&settings, cgroup));
    write_file(folder, "cgroup.procs", "");
    assert_false(pod_has_ended(&settings, cgroup));
    assert_int_equal(pod_find(&pod, &settings, "unit-1", &reason), 0);
    assert_string_equal(pod.uid, UID);
    assert_string_equal(pod.binding.cgroup, cgroup);
    assert_int_equal(pod.binding.terms.values[TERM_WEIGHT], 3);
}

TEST(pod_is_found_under_cgroup_v1)
{
    expect_found("fs/cgroup/memory", "/kubepods/burstable/pod" UID);
}

TEST(outermost_slice_is_found_under_cgroup_v2)
{
    write_file("fs/cgroup", "cgroup.controllers", "");
    expect_found("fs/cgroup",
                 "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice"
                 "/kubelet-kubepods-besteffort-" SLICE);
    expect_found("fs/cgroup", "/kubepods.slice/kubepods-" SLICE);
}

TEST(failures_name_their_cause)
{
    struct reason reason;
    struct pod pod;

    assert_int_equal(pod_find(&pod, &settings, "unit-9", &reason), -ENOENT);
    assert_non_null(strstr(reason.text, "no pod holds unit-9"));
    assert_int_equal(pod_find(&pod, &settings, "unit-1", &reason), -ENOENT);
    assert_non_null(strstr(reason.text, "no cgroup"));
    write_file("device-plugins", "kubelet_internal_checkpoint", "{");
    assert_int_equal(pod_find(&pod, &settings, "unit-1", &reason), -EIO);
    assert_non_null(strstr(reason.text, "kubelet_internal_checkpoint"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(pod_is_found_under_cgroup_v1, enter_node, leave_node),
        cmocka_unit_test_setup_teardown(outermost_slice_is_found_under_cgroup_v2, enter_node,
                                        leave_node),
        cmocka_unit_test_setup_teardown(failures_name_their_cause, enter_node, leave_node),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
