/*
 * Objects by small integer handle. One thread at a time changes a table, and any thread may look
 * up. Whoever removes an object must know that no reader still holds it before freeing it.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct table {
    void *_Atomic *slots;   /* Reserved whole, so it never moves; untouched pages cost nothing. */
    _Atomic uint32_t limit; /* No handle in use reaches this. */
    uint32_t capacity;
    uint32_t count;
    uint32_t first_free; /* No handle below this is free. */
};

/* Returns 0 or -ENOMEM. */
int table_init(struct table *table, uint32_t capacity);
void table_destroy(struct table *table);

/* Finds the lowest free handle, for table_put(). Returns 0, or -ENOMEM when the table is full. */
int table_find_free(struct table *table, uint32_t *handle);

/* Publishes a finished object under a free handle. */
void table_put(struct table *table, uint32_t handle, void *object);
void table_remove(struct table *table, uint32_t handle);

/* Takes any number, and returns NULL for one that names nothing. */
static inline void *table_get(const struct table *table, uint32_t handle)
{
    if (handle >= atomic_load_explicit(&table->limit, memory_order_relaxed))
        return NULL;
    return atomic_load_explicit(&table->slots[handle], memory_order_acquire);
}
