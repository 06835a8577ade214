/*
 * Finds the registered pages that glibc's allocator returns to the kernel. Other allocators call
 * munmap() and madvise(), which have hooks, but glibc calls its internal copies of those functions.
 * So this module inspects the heap around each free(), realloc() and malloc_trim().
 *
 * A block that is freed but stays in the heap keeps its pages, and its key keeps working.
 * Registration caches rely on that.
 *
 * The code runs on any thread, inside the program's call to the allocator. A call that may affect
 * registered memory holds the map lock shared.
 */
#pragma once

#include "abi/map_calls.h"
#include "tenant/memory/ranges.h"

/* Determines whether the allocator is glibc's. `next_free` is the free() that the hook calls. */
void glibc_heap_recognize(void (*next_free)(void *block));
bool glibc_heap_is_in_use(void);
void glibc_heap_start(move_back_function *move_back);

/* For CALL_FREE, CALL_REALLOC and CALL_MALLOC_TRIM, if glibc's allocator is in use. */
long glibc_heap_intercept(const struct map_call *call);
