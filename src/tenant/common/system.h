/*
 * Calls into the program's own libibverbs, whose symbols this library shadows. A process can have
 * several copies, such as the system's and one that a Python wheel has renamed. Their private
 * structs differ, so a device and its objects are handled only by the copy that listed the device.
 *
 * Any thread may call. The first use of a function takes the dynamic loader's lock, and threads
 * that race to look one up store the same address.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Copies are numbered from 0 in the order of their first use, and stay loaded. */
#define SYSTEM_MAX_COPIES 8

/* The copy that contains this ibv_get_device_list(), or -ENOSYS. */
int system_copy_of(const void *get_device_list);

/* The copy that code at this address would call without us, or -ENOSYS if none is loaded. */
int system_copy_of_caller(const void *caller);

/* Whether the program has come to any copy through us. It takes no lock. */
bool system_is_in_use(void);

/* Records that the copy has listed the device. Returns 0 or -ENOMEM. */
int system_adopt(int copy, const struct ibv_device *device);
int system_copy_of_device(const struct ibv_device *device);

/* Each returns NULL if libibverbs is too old to have the function. */
void *system_find(int copy, const char *name);
void *system_find_in_any(const char *name);

/*
 * Finds a vendor's function in the device's provider, under whatever name that was loaded. Returns
 * NULL for another vendor's device.
 */
void *system_find_in_provider(const struct ibv_device *device, const char *name);

/*
 * Returns a value for `priv` in the struct verbs_context of a software device, or NULL. libibverbs
 * dispatches through that pointer, so with this value every verb that we do not know fails with
 * EOPNOTSUPP.
 */
void *system_unsupported_ops(int copy);

#define SYSTEM_CACHED(function, slot, find) \
    ({                                      \
        void *address = (slot);             \
        if (!address)                       \
            (slot) = address = (find);      \
        (typeof(&(function)))address;       \
    })

/* A function of one copy, looked up at its first use. */
#define SYSTEM_IN(copy, function)                                               \
    ({                                                                          \
        static void *_Atomic found[SYSTEM_MAX_COPIES];                          \
        int chosen = (copy);                                                    \
        SYSTEM_CACHED(function, found[chosen], system_find(chosen, #function)); \
    })

/* The function that serves a device. */
#define SYSTEM_OF(device, function) SYSTEM_IN(system_copy_of_device(device), function)

/*
 * A vendor's function, for the copy that serves a device. It may be NULL for another vendor's
 * device, and otherwise refuses such a device itself.
 */
#define SYSTEM_VENDOR(device, function)                                                     \
    ({                                                                                      \
        static void *_Atomic found[SYSTEM_MAX_COPIES];                                      \
        int chosen = system_copy_of_device(device);                                         \
        SYSTEM_CACHED(function, found[chosen], system_find_in_provider(device, #function)); \
    })

/* A function that uses no private struct, so that any copy serves. */
#define SYSTEM(function)                                               \
    ({                                                                 \
        static void *_Atomic found;                                    \
        SYSTEM_CACHED(function, found, system_find_in_any(#function)); \
    })
