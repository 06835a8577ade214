#include "tenant/common/system.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "abi/library.h"
#include "base/log.h"
#include "tenant/common/loaded.h"
#include "tenant/common/process.h"

#define GET_DEVICE_LIST "ibv_get_device_list"
/* More than the private struct of a device or of a context in any libibverbs. */
#define PRIVATE_STRUCT_SIZE 4096

/* Identifies this file as the verbs library. See abi/library.h. */
__attribute__((used)) static const char stamp[] = LIBRARY_STAMP;

/* Both tables only grow, and need no lock. */
static void *_Atomic handles[SYSTEM_MAX_COPIES];
static struct listed_device {
    const struct ibv_device *device;
    atomic_int copy;
    struct listed_device *next;
} * _Atomic listed_devices;

int system_copy_of(const void *get_device_list)
{
    void *handle = loaded_pin(get_device_list);

    for (int copy = 0; handle && copy < SYSTEM_MAX_COPIES; copy++) {
        void *known = NULL;

        if (atomic_compare_exchange_strong(&handles[copy], &known, handle) || known == handle)
            return copy;
    }
    if (handle)
        log_line("%s cannot be served, because this process already uses %d copies of libibverbs",
                 loaded_path_of(get_device_list), SYSTEM_MAX_COPIES);
    return -ENOSYS;
}

/*
 * After a tail call or a call through a pointer, `caller` may be in an object that is linked with
 * no libibverbs. Any loaded copy then serves.
 */
int system_copy_of_caller(const void *caller)
{
    void *function = loaded_find_for_caller(caller, GET_DEVICE_LIST);

    if (!function && handles[0])
        return 0;
    return system_copy_of(function ? function
                                   : loaded_find_by_file_name("ibverbs", GET_DEVICE_LIST));
}

bool system_is_in_use(void)
{
    return handles[0];
}

static struct listed_device *find_listed(const struct ibv_device *device)
{
    struct listed_device *listed = listed_devices;

    while (listed && listed->device != device)
        listed = listed->next;
    return listed;
}

int system_adopt(int copy, const struct ibv_device *device)
{
    struct listed_device *listed = find_listed(device);

    if (listed) {
        listed->copy = copy;
        return 0;
    }
    listed = malloc(sizeof(*listed));
    if (!listed)
        return -ENOMEM;
    *listed = (struct listed_device){.device = device, .copy = copy, .next = listed_devices};
    while (!atomic_compare_exchange_weak(&listed_devices, &listed->next, listed))
        continue;
    return 0;
}

/*
 * A device that we never listed comes from code that called its libibverbs directly. If no copy is
 * known yet, the program's global one is registered.
 */
int system_copy_of_device(const struct ibv_device *device)
{
    const struct listed_device *listed = handles[1] ? find_listed(device) : NULL;

    if (!handles[0])
        system_copy_of_caller(NULL);
    return listed ? listed->copy : 0;
}

/* A library that is preloaded after this one keeps its place in front of the global copy. */
void *system_find(int copy, const char *name)
{
    bool is_global = loaded_pin(loaded_find(RTLD_NEXT, GET_DEVICE_LIST)) == handles[copy];

    return loaded_find(is_global ? RTLD_NEXT : handles[copy], name);
}

void *system_find_in_any(const char *name)
{
    void *found = NULL;

    if (!handles[0])
        system_copy_of_caller(NULL);
    for (int copy = 0; !found && copy < SYSTEM_MAX_COPIES && handles[copy]; copy++)
        found = system_find(copy, name);
    return found;
}

/* A pointer to the provider's table of operations follows the public part of a device. */
void *system_find_in_provider(const struct ibv_device *device, const char *name)
{
    void *provider = loaded_pin(*(void *const *)(device + 1));

    return provider ? loaded_find(provider, name) : NULL;
}

/* What a provider calls to make a context. It has been the same since rdma-core 17. */
void *_verbs_init_and_alloc_context(struct ibv_device *device, int cmd_fd, size_t size,
                                    struct verbs_context *context_offset, uint32_t driver_id);

/*
 * Only libibverbs knows which of its verbs fail by a null pointer and which by an errno. A context
 * that it has made, and that no provider has filled in, has the right refusal for each.
 */
static struct verbs_context *make_blank_context(typeof(&_verbs_init_and_alloc_context) make)
{
    static max_align_t no_device[PRIVATE_STRUCT_SIZE / sizeof(max_align_t)];
    void **words = make((void *)no_device, -1, PRIVATE_STRUCT_SIZE, NULL, 0);

    /* The struct grows at its start, so its public part is found by the pointer to the device. */
    for (size_t i = 0; words && i < PRIVATE_STRUCT_SIZE / sizeof(*words); i++) {
        if (words[i] == no_device)
            return verbs_get_ctx((struct ibv_context *)&words[i]);
    }
    return NULL;
}

void *system_unsupported_ops(int copy)
{
    static struct verbs_context *blanks[SYSTEM_MAX_COPIES];
    int saved_errno = errno;
    /* The lookup takes the loader's lock, so it must come before process_lock(). */
    typeof(&_verbs_init_and_alloc_context) make = SYSTEM_IN(copy, _verbs_init_and_alloc_context);

    process_lock();
    if (make && !blanks[copy])
        blanks[copy] = make_blank_context(make);

    void *ops = blanks[copy] ? blanks[copy]->priv : NULL;
    process_unlock();
    errno = saved_errno;
    return ops;
}
