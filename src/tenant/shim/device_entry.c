/*
 * The exported verbs that list and open devices. They decide which copy of libibverbs serves each
 * device (common/system.h). Any thread may call them.
 */
#include "tenant/shim/device_entry.h"

#include <assert.h>
#include <stdlib.h>

#include "abi/limits.h"
#include "tenant/fv0/provider/open.h"
#include "tenant/shim/dispatch.h"
#include "tenant/shim/process_hooks.h"
#include "tenant/wrapper/open.h"

#define COPY_OF_CALLER system_copy_of_caller(__builtin_return_address(0))

/* The program gets a pointer to `devices`. */
struct device_list {
    int copy;
    struct ibv_device **real; /* That copy's own list, or NULL. */
    struct ibv_device *devices[];
};

static void free_list(struct device_list *list)
{
    if (list->real)
        SYSTEM_IN(list->copy, ibv_free_device_list)(list->real);
    free(list);
}

/* Returns the number of devices, or a negative errno. */
static int fill_list(struct device_list *list, int real_count)
{
    for (int i = 0; i < real_count; i++)
        list->devices[i] = list->real[i];

    int soft_count = soft_list_devices(list->devices + real_count);
    if (soft_count < 0 && !real_count)
        return soft_count;

    int count = 0;
    for (; list->devices[count]; count++) {
        if (system_adopt(list->copy, list->devices[count]))
            return -ENOMEM;
    }
    return count;
}

static struct ibv_device **list_devices(int copy, int *num_devices)
{
    if (num_devices)
        *num_devices = 0;
    if (copy < 0)
        return null_with_errno(copy);
    process_hooks_install();

    int real_count = 0;
    struct ibv_device **real = SYSTEM_IN(copy, ibv_get_device_list)(&real_count);
    struct device_list *list =
        calloc(1, sizeof(*list) + (real_count + LIMIT_DEVICES + 1) * sizeof(struct ibv_device *));
    if (!list) {
        if (real)
            SYSTEM_IN(copy, ibv_free_device_list)(real);
        return null_with_errno(-ENOMEM);
    }
    list->copy = copy;
    list->real = real;
    /* With this variable mlx5 omits its locks, and aborts when the gate's progress thread posts. */
    if (real_count)
        unsetenv("MLX5_SINGLE_THREADED");

    int count = fill_list(list, real_count);
    if (count < 0) {
        free_list(list);
        return null_with_errno(count);
    }
    if (num_devices)
        *num_devices = count;
    return list->devices;
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
    return list_devices(COPY_OF_CALLER, num_devices);
}

#define EACH_COPY(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE_LISTER(copy)                                             \
    static struct ibv_device **list_devices_of_##copy(int *num_devices) \
    {                                                                   \
        return list_devices(copy, num_devices);                         \
    }
#define NAME_LISTER(copy) list_devices_of_##copy,

EACH_COPY(DEFINE_LISTER)

void *device_entry_lister_for(int copy)
{
    static void *const listers[] = {EACH_COPY(NAME_LISTER)};

    static_assert(ARRAY_SIZE(listers) == SYSTEM_MAX_COPIES, "each copy needs a function");
    return listers[copy];
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    free_list((struct device_list *)((char *)list - offsetof(struct device_list, devices)));
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

EXPORT int ibv_get_device_index(struct ibv_device *device)
{
    if (soft_owns(device))
        return soft_get_device_index(device);

    typeof(&ibv_get_device_index) get = SYSTEM_OF(device, ibv_get_device_index);
    return get ? get(device) : -1;
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
    return (soft_owns(device) ? soft_get_device_guid
                              : SYSTEM_OF(device, ibv_get_device_guid))(device);
}

/* The fault checks are installed after the gate, so that they see only the program's calls. */
EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = gated_open_device(device);

    if (context && is_soft(context)) {
        verbs_get_ctx(context)->priv = system_unsupported_ops(system_copy_of_device(device));
        faults_patch(context);
    }
    return context;
}

EXPORT struct ibv_context *ibv_import_device(int cmd_fd)
{
    int copy = COPY_OF_CALLER;
    typeof(&ibv_import_device) import = copy < 0 ? NULL : SYSTEM_IN(copy, ibv_import_device);

    if (!import || soft_owns_descriptor(cmd_fd))
        return NO_OBJECT;

    struct ibv_context *context = import(cmd_fd);
    if (!context || system_adopt(copy, context->device) == 0)
        return context;
    SYSTEM_IN(copy, ibv_close_device)(context);
    return null_with_errno(-ENOMEM);
}

/* A software device needs no preparation for a fork, so only real devices can change the answer. */
EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    int saved_errno = errno, real_count = 0, copy = COPY_OF_CALLER;
    struct ibv_device **real = copy < 0 ? NULL : SYSTEM_IN(copy, ibv_get_device_list)(&real_count);

    if (real)
        SYSTEM_IN(copy, ibv_free_device_list)(real);
    errno = saved_errno;
    if (!real_count)
        return IBV_FORK_UNNEEDED;

    typeof(&ibv_is_fork_initialized) ask = SYSTEM_IN(copy, ibv_is_fork_initialized);
    return ask ? ask() : IBV_FORK_DISABLED;
}
