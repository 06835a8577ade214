/*
 * The hooks of the dynamic loader's functions. The loader reads their return address: RTLD_NEXT,
 * RTLD_DEFAULT and the search path all depend on which object called. A hook therefore reaches the
 * real function by a tail call, which leaves that address as it was.
 *
 * The hooks run on any thread, and may run before any constructor.
 */
#include "abi/verbs_hooks.h"
#include "tenant/preload/hook.h"
#include "tenant/preload/next.h"

#pragma weak fairverbs_look_up
#pragma weak fairverbs_note_separate_module

/*
 * The thread's last module ignores what is preloaded. A hook cannot see the handle that dlopen()
 * returns, but the program's next lookup shows it.
 */
static _Thread_local bool has_opened_separately __attribute__((tls_model("initial-exec")));

/* A sanitizer calls dlsym() before its own strncmp() can work. */
static bool starts_with(const char *text, const char *start)
{
    for (; *start && *text == *start; start++)
        text++;
    return !*start;
}

static bool is_of_rdma_core(const char *name)
{
    return starts_with(name, "ibv_") || starts_with(name, "_ibv_") || starts_with(name, "mlx5dv_");
}

static struct symbol_answer look_up(void *handle, const char *name, const char *version,
                                    const void *caller)
{
    if (handle == RTLD_NEXT || !fairverbs_look_up)
        return (struct symbol_answer){0};
    if (has_opened_separately && handle != RTLD_DEFAULT) {
        has_opened_separately = false;
        fairverbs_note_separate_module(handle);
    }
    if (!is_of_rdma_core(name))
        return (struct symbol_answer){0};
    return fairverbs_look_up(handle, name, version, caller);
}

HOOK(void *, dlopen, (const char *path, int flags))
{
    has_opened_separately = flags & RTLD_DEEPBIND;
    return NEXT(dlopen)(path, flags);
}

HOOK(void *, dlmopen, (Lmid_t namespace, const char *path, int flags))
{
    has_opened_separately = namespace != LM_ID_BASE || flags & RTLD_DEEPBIND;
    return NEXT(dlmopen)(namespace, path, flags);
}

HOOK(void *, dlsym, (void *handle, const char *name))
{
    struct symbol_answer answer = look_up(handle, name, NULL, __builtin_return_address(0));

    return answer.is_given ? answer.address : NEXT(dlsym)(handle, name);
}

HOOK(void *, dlvsym, (void *handle, const char *name, const char *version))
{
    struct symbol_answer answer = look_up(handle, name, version, __builtin_return_address(0));

    return answer.is_given ? answer.address : NEXT(dlvsym)(handle, name, version);
}
