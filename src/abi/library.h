/* The libraries that a tenant loads. The paths are relative to the folder of our programs. */
#pragma once

#include "abi/protocol.h"

#define LIBRARY_FOLDER "../lib/fairverbs"
/* LD_PRELOAD names the first library, which has glibc's loader load the other two. */
#define LIBRARY_PRELOAD_NAME "libfairverbs-preload.so"
#define LIBRARY_LIBC_HOOKS_NAME "libfairverbs-libc.so"
#define LIBRARY_DROP_IN_NAME "libfairverbs-verbs.so"
#define LIBRARY_PRELOAD LIBRARY_FOLDER "/" LIBRARY_PRELOAD_NAME
#define LIBRARY_LIBC_HOOKS LIBRARY_FOLDER "/" LIBRARY_LIBC_HOOKS_NAME
#define LIBRARY_DROP_IN LIBRARY_FOLDER "/" LIBRARY_DROP_IN_NAME

/* Where a container has the folder, and the file that becomes its /etc/ld.so.preload. */
#define LIBRARY_FOLDER_IN_CONTAINER "/opt/fairverbs/lib"
#define LIBRARY_CONTAINER_LIST_NAME "ld.so.preload"
#define LIBRARY_CONTAINER_LIST LIBRARY_FOLDER "/" LIBRARY_CONTAINER_LIST_NAME

#define LIBRARY_QUOTE(text) #text
#define LIBRARY_QUOTE_VALUE(macro) LIBRARY_QUOTE(macro)

/*
 * The drop-in contains this string, so that `fairverbs doctor` can read the drop-in's version
 * without loading the library.
 */
#define LIBRARY_STAMP_START "@(#)fairverbs "
#define LIBRARY_STAMP \
    LIBRARY_STAMP_START FAIRVERBS_VERSION " (protocol " LIBRARY_QUOTE_VALUE(PROTOCOL_VERSION) ")"
