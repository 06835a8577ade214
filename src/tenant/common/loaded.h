/*
 * Questions to the dynamic loader about the objects that the program has loaded. No function loads
 * an object or leaves an error for dlerror(). Any thread may call them. They take the loader's
 * lock, which a constructor that calls verbs holds, so do not call them under process_lock().
 */
#pragma once

#include <stdbool.h>

/* Whether the address lies in this library. */
bool loaded_is_own(const void *address);

bool loaded_is_same_object(const void *a, const void *b);

/* The path of the object that contains the address. */
const char *loaded_path_of(const void *address);

/*
 * Returns a handle of the library that contains the address, and keeps that library loaded. Returns
 * NULL if the address is in no library.
 */
void *loaded_pin(const void *address);

/* dlsym() without an error message. With RTLD_NEXT too, it gives the symbol's default version. */
void *loaded_find(void *handle, const char *name);

/* The definition that code at `caller` would have been bound to without this library, or NULL. */
void *loaded_find_for_caller(const void *caller, const char *name);

/* The definition in the first library whose file name contains `word` and that has one, or NULL. */
void *loaded_find_by_file_name(const char *word, const char *name);

/* A number that grows whenever an object is loaded. */
unsigned long long loaded_count_loads(void);

/*
 * Whether any object imports or exports the symbol. Objects whose file names contain a word of the
 * NULL-terminated list are skipped.
 */
bool loaded_any_names_symbol(const char *name, const char *const *skipped_words);
