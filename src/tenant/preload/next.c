#include "tenant/preload/next.h"

#include <dlfcn.h>

void *_Atomic next_functions[NEXT_COUNT];

void *next_find(enum next_function function)
{
    static const char *const names[] = {
#define X(name) #name,
        NEXT_FUNCTIONS(X)
#undef X
    };
    void *found = dlsym(RTLD_NEXT, names[function]);

    next_functions[function] = found;
    return found;
}

/* dlsym() is not safe in a signal handler, and most of these functions must be. */
__attribute__((constructor)) static void find_all(void)
{
    for (int function = 0; function < NEXT_COUNT; function++)
        next_find(function);
}
