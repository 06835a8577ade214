/* Answers a program's dlsym() and dlvsym() for the functions that this library overrides. */
#include <dlfcn.h>

#include "abi/symbol_lookup.h"
#include "base/log.h"
#include "tenant/common/loaded.h"
#include "tenant/shim/device_entry.h"
#include "tenant/shim/dispatch.h"

#define GET_DEVICE_LIST "ibv_get_device_list"
#define LEAVE_TO_LOADER ((struct symbol_answer){0})

static bool is_in_base_namespace(void *handle)
{
    Lmid_t namespace = LM_ID_BASE;

    dlinfo(handle, RTLD_DI_LMID, &namespace);
    return namespace == LM_ID_BASE;
}

/*
 * The global scope always has our definition. A program that probes for a verb must not find one
 * that its own libraries lack.
 */
static struct symbol_answer answer_for_global_scope(const char *name, const void *caller)
{
    if (loaded_find_for_caller(caller, name))
        return LEAVE_TO_LOADER;
    /* This lookup fails, and leaves the error that the program expects from dlerror(). */
    return (struct symbol_answer){.address = dlsym(RTLD_NEXT, name), .is_given = true};
}

static struct symbol_answer answer(void *handle, const char *name, const char *version,
                                   const void *caller)
{
    void *ours = loaded_find(loaded_pin(answer), name);
    void *theirs = ours ? loaded_find(handle, name) : NULL;

    if (theirs && theirs == ours)
        return answer_for_global_scope(name, caller);
    /* Our function has the ABI of the default version only. */
    if (!theirs || handle == RTLD_DEFAULT || (version && dlvsym(handle, name, version) != theirs))
        return LEAVE_TO_LOADER;
    /* A library that is preloaded after this one is asking for the function behind itself. */
    if (loaded_is_same_object(caller, loaded_find(RTLD_NEXT, name)))
        return LEAVE_TO_LOADER;

    bool lists_devices = strcmp(name, GET_DEVICE_LIST) == 0;
    if (!is_in_base_namespace(handle)) {
        if (lists_devices)
            log_line("%s was opened by dlmopen(), so its devices are not isolated, and it has no "
                     "software device",
                     loaded_path_of(theirs));
        return LEAVE_TO_LOADER;
    }
    if (lists_devices) {
        int copy = system_copy_of(theirs);

        ours = copy < 0 ? NULL : device_entry_lister_for(copy);
    }
    return (struct symbol_answer){.address = ours, .is_given = ours};
}

EXPORT struct symbol_answer fairverbs_look_up(void *handle, const char *name, const char *version,
                                              const void *caller)
{
    if (loaded_is_own(caller))
        return LEAVE_TO_LOADER;

    int saved_errno = errno;
    struct symbol_answer result = answer(handle, name, version, caller);
    errno = saved_errno;
    return result;
}
