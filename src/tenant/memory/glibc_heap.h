/*
 * Other allocators return memory by munmap() and madvise(), which have hooks. glibc's calls its own
 * copies of those functions directly, so this module works out what each of its calls has returned.
 *
 * A block that is freed and not returned to the kernel keeps its pages, and its key keeps working.
 * Registration caches rely on that.
 */
#pragma once

#include "abi/map_calls.h"
#include "tenant/memory/ranges.h"

/* `next_free` is the function that the hook for free() goes on to. */
void glibc_heap_recognize(void (*next_free)(void *block));
bool glibc_heap_is_in_use(void);
void glibc_heap_start(move_back_function *move_back);

/* For CALL_FREE, CALL_REALLOC and CALL_MALLOC_TRIM, if glibc's allocator is in use. */
long glibc_heap_intercept(const struct map_call *call);
