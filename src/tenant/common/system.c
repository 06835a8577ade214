#include "tenant/common/system.h"

#include <dlfcn.h>

#include "abi/library.h"

__attribute__((used)) static const char stamp[] = LIBRARY_STAMP;

void *system_find(const char *name)
{
    /* We have taken its own name, so we link it under an alias: see CMakeLists.txt. */
    void *library = dlopen(SYSTEM_IBVERBS_ALIAS, RTLD_NOW | RTLD_NOLOAD);

    return dlsym(library, name);
}
