#include "tools/kubernetes/allocation.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "device_plugin.pb-c.h"
#include "params/gate_variables.h"
#include "tools/run/container_mounts.h"
#include "tools/run/enrolment.h"

#define MAX_VARIABLES 32
/* A host can have 256 uverbs devices, and has one rdma_cm. */
#define MAX_DEVICE_FILES 257

/* protobuf-c takes arrays of pointers, so each array of messages has a twin. */
struct allocation {
    Kubelet__Allocation message;
    struct container_mount paths[CONTAINER_MOUNT_COUNT];
    Kubelet__Mount mounts[CONTAINER_MOUNT_COUNT], *mount_list[CONTAINER_MOUNT_COUNT];
    Kubelet__Variable variables[MAX_VARIABLES], *variable_list[MAX_VARIABLES];
    char file_paths[MAX_DEVICE_FILES][48];
    Kubelet__DeviceFile files[MAX_DEVICE_FILES], *file_list[MAX_DEVICE_FILES];
    Kubelet__Allocation *containers[];
};

static void add_mounts(struct allocation *allocation, const char *libraries)
{
    char folder[PATH_MAX];

    folder_choose(folder);
    container_mounts_list(libraries, folder, allocation->paths);
    for (size_t i = 0; i < CONTAINER_MOUNT_COUNT; i++) {
        Kubelet__Mount *mount = allocation->mount_list[i] = &allocation->mounts[i];

        kubelet__mount__init(mount);
        mount->host_path = allocation->paths[i].host_path;
        mount->container_path = (char *)allocation->paths[i].container_path;
        mount->is_read_only = true;
    }
    allocation->message.mounts = allocation->mount_list;
    allocation->message.n_mounts = CONTAINER_MOUNT_COUNT;
}

static void add_variable(struct allocation *allocation, const char *name, const char *value)
{
    size_t i = allocation->message.n_variables++;
    Kubelet__Variable *variable = allocation->variable_list[i] = &allocation->variables[i];

    kubelet__variable__init(variable);
    variable->name = (char *)name;
    variable->value = (char *)value;
    allocation->message.variables = allocation->variable_list;
}

static void add_variables(struct allocation *allocation, const struct terms *terms)
{
    add_variable(allocation, FOLDER_VARIABLE, FOLDER_OF_SYSTEM);
    add_variable(allocation, "ASAN_OPTIONS", ENROLMENT_ASAN_OPTION);
    for (size_t i = 0; terms->values[TERM_REQUIRE_GATE] && gate_variable_at(i) &&
                       allocation->message.n_variables < MAX_VARIABLES;
         i++)
        add_variable(allocation, gate_variable_at(i)->name, gate_variable_at(i)->value);
}

/* Each entry of sysfs that matches `pattern` has a device file of the same name. */
static void add_device_files(struct allocation *allocation, const char *sysfs, const char *pattern)
{
    Kubelet__Allocation *message = &allocation->message;
    char path[PATH_MAX];
    glob_t found;

    snprintf(path, sizeof(path), "%s/class/%s", sysfs, pattern);
    if (glob(path, 0, NULL, &found))
        return;
    for (char **each = found.gl_pathv; *each && message->n_device_files < MAX_DEVICE_FILES;
         each++) {
        size_t i = message->n_device_files++;
        Kubelet__DeviceFile *file = allocation->file_list[i] = &allocation->files[i];

        snprintf(allocation->file_paths[i], sizeof(allocation->file_paths[i]), "/dev/infiniband%s",
                 strrchr(*each, '/'));
        kubelet__device_file__init(file);
        file->host_path = file->container_path = allocation->file_paths[i];
        file->permissions = "rw";
    }
    message->device_files = allocation->file_list;
    globfree(&found);
}

void allocation_reply(struct server_call *call, size_t container_count,
                      const struct agent_settings *settings, const struct terms *terms)
{
    Kubelet__AllocateResponse response = KUBELET__ALLOCATE_RESPONSE__INIT;
    struct allocation *allocation = malloc(sizeof(*allocation) + container_count * sizeof(void *));

    if (!allocation) {
        server_fail(call, "the agent is out of memory");
        return;
    }
    kubelet__allocation__init(&allocation->message);
    add_mounts(allocation, settings->libraries);
    add_variables(allocation, terms);
    add_device_files(allocation, settings->sysfs, "infiniband_verbs/uverbs*");
    add_device_files(allocation, settings->sysfs, "misc/rdma_cm");
    response.containers = allocation->containers;
    while (response.n_containers < container_count)
        response.containers[response.n_containers++] = &allocation->message;
    server_reply(call, &response.base);
    free(allocation);
}
