/*
 * The hooks of the dynamic loader's functions. The loader reads their return address: RTLD_NEXT,
 * RTLD_DEFAULT and the search path all depend on which object called. A hook therefore reaches the
 * real function by a tail call, which leaves that address as it was.
 *
 * The hooks run on any thread, and may run before any constructor.
 */
#include "abi/symbol_lookup.h"
#include "tenant/preload/hook.h"
#include "tenant/preload/next.h"

#pragma weak fairverbs_look_up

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
    if (handle == RTLD_NEXT || !fairverbs_look_up || !is_of_rdma_core(name))
        return (struct symbol_answer){0};
    return fairverbs_look_up(handle, name, version, caller);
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
