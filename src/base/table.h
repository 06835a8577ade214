/*
 * Maps small integer handles to objects. The caller serializes all changes, and any thread may call
 * table_get() without a lock. Before freeing a removed object, the caller must make sure that no
 * reader still uses it.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct table {
    /* Mapped at full capacity, so it never moves. Untouched pages use no memory. */
    void *_Atomic *slots;
    _Atomic uint32_t limit; /* Every handle in use is below this. */
    uint32_t capacity;
    uint32_t count;
    uint32_t first_free; /* No handle below this is free. */
};

/* Returns 0 or -ENOMEM. */
int table_init(struct table *table, uint32_t capacity);
void table_destroy(struct table *table);

/* Finds the lowest free handle, for table_put(). Returns 0, or -ENOMEM when the table is full. */
int table_find_free(struct table *table, uint32_t *handle);

/* Publishes a fully initialized object under a free handle. */
void table_put(struct table *table, uint32_t handle, void *object);
void table_remove(struct table *table, uint32_t handle);

/* `handle` may be untrusted. Returns NULL if it is not in use. */
static inline void *table_get(const struct table *table, uint32_t handle)
{
    if (handle >= atomic_load_explicit(&table->limit, memory_order_relaxed))
        return NULL;
    return atomic_load_explicit(&table->slots[handle], memory_order_acquire);
}
