/*
 * Answers a program's dlsym() and dlvsym() for the functions that this library overrides, and
 * reports the ways to libibverbs that cannot be intercepted.
 */
#include <dlfcn.h>
#include <link.h>

#include "abi/verbs_hooks.h"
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
    if (!is_in_base_namespace(handle))
        return LEAVE_TO_LOADER;
    /* A library that is preloaded after this one is asking for the function behind itself. */
    if (loaded_is_same_object(caller, loaded_find(RTLD_NEXT, name)))
        return LEAVE_TO_LOADER;

    if (strcmp(name, GET_DEVICE_LIST) == 0) {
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

static void report_bypass(const char *subject, const char *cause)
{
    static atomic_bool is_reported;
    int saved_errno = errno;

    if (!atomic_exchange(&is_reported, true))
        log_line("%s %s, so that code is not isolated and sees no software device", subject, cause);
    errno = saved_errno;
}

/* If the module is libibverbs itself, the program can reach it only by lookups, which we answer. */
EXPORT void fairverbs_note_separate_module(void *handle)
{
    int saved_errno = errno;
    void *get_device_list = loaded_find(handle, GET_DEVICE_LIST);
    struct link_map *module;

    if (get_device_list && !loaded_is_own(get_device_list) &&
        dlinfo(handle, RTLD_DI_LINKMAP, &module) == 0 &&
        (!is_in_base_namespace(handle) || !loaded_is_same_object(get_device_list, module->l_ld)))
        report_bypass(module->l_name, "was opened with RTLD_DEEPBIND or dlmopen()");
    errno = saved_errno;
}

EXPORT void fairverbs_note_device_file(const char *path)
{
    if (!system_is_in_use())
        report_bypass(path, "was opened directly, as by a statically linked libibverbs");
}
