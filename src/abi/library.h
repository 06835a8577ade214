/* The libraries that a tenant loads. The paths are relative to the folder of our programs. */
#pragma once

#include "abi/protocol.h"

#define LIBRARY_FOLDER "../lib/fairverbs"
#define LIBRARY_PRELOAD_NAME "libfairverbs-preload.so"
#define LIBRARY_DROP_IN_NAME "libibverbs.so.1"
#define LIBRARY_PRELOAD LIBRARY_FOLDER "/" LIBRARY_PRELOAD_NAME
#define LIBRARY_DROP_IN LIBRARY_FOLDER "/" LIBRARY_DROP_IN_NAME
#define LIBRARY_SYSTEM_ALIAS LIBRARY_FOLDER "/libfairverbs-system-ibverbs.so"

#define LIBRARY_QUOTE(text) #text
#define LIBRARY_QUOTE_VALUE(macro) LIBRARY_QUOTE(macro)

/*
 * The drop-in contains this string, so that `fairverbs doctor` can read the drop-in's version
 * without loading the library.
 */
#define LIBRARY_STAMP_START "@(#)fairverbs "
#define LIBRARY_STAMP \
    LIBRARY_STAMP_START FAIRVERBS_VERSION " (protocol " LIBRARY_QUOTE_VALUE(PROTOCOL_VERSION) ")"
