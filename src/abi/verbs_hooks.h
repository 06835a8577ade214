/*
 * What the libc hooks tell the verbs library about a program's ways to libibverbs, other than
 * linking it. These functions run on the program's thread, and preserve errno.
 */
#pragma once

#include <stdbool.h>

struct symbol_answer {
    void *address;
    bool is_given; /* Otherwise the loader answers. */
};

/*
 * Answers dlsym() or dlvsym(). A lookup in a library's handle ignores what is preloaded, so without
 * this a program that opens libibverbs itself, as NCCL does, would get past the gate. `version` is
 * NULL for dlsym(). `caller` is an address in the code that asked.
 */
struct symbol_answer fairverbs_look_up(void *handle, const char *name, const char *version,
                                       const void *caller);

/* The module was opened so that it ignores what is preloaded. Logs a line if it uses verbs. */
void fairverbs_note_separate_module(void *handle);

/* The program has opened a uverbs device file. Logs a line if it got there without our verbs. */
void fairverbs_note_device_file(const char *path);
