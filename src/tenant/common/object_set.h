/*
 * A set of objects, by address, for telling ours from others without reading them. A zeroed set is
 * empty. Any thread may call these functions, which take process_lock() and preserve errno.
 */
#pragma once

#include <stdbool.h>

struct object_set {
    void *tree;
};

/* Returns false if memory has run out. */
bool object_set_add(struct object_set *set, const void *object);

/* Returns whether the object was in the set. */
bool object_set_remove(struct object_set *set, const void *object);

bool object_set_has(struct object_set *set, const void *object);

/* Empties the set, and leaves the objects alone. */
void object_set_clear(struct object_set *set);
