#include "tenant/common/system.h"

#include <dlfcn.h>

#include "abi/library.h"

/* Identifies this file as the drop-in. See abi/library.h. */
__attribute__((used)) static const char stamp[] = LIBRARY_STAMP;

void *system_find(const char *name)
{
    /* The drop-in has that library's name, and links it by an alias. See shim/CMakeLists.txt. */
    void *library = dlopen(SYSTEM_IBVERBS_ALIAS, RTLD_NOW | RTLD_NOLOAD);

    return dlsym(library, name);
}
