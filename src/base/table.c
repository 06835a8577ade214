#include "base/table.h"

#include <errno.h>
#include <sys/mman.h>

int table_init(struct table *table, uint32_t capacity)
{
    void *slots = mmap(NULL, capacity * sizeof(void *), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (slots == MAP_FAILED)
        return -ENOMEM;
    /* Not a struct assignment: another thread may call table_get() on a zeroed static table. */
    table->limit = table->count = table->first_free = 0;
    table->slots = slots;
    table->capacity = capacity;
    return 0;
}

void table_destroy(struct table *table)
{
    if (table->slots)
        munmap((void *)table->slots, table->capacity * sizeof(void *));
}

int table_find_free(struct table *table, uint32_t *handle)
{
    if (table->count == table->capacity)
        return -ENOMEM;
    if (table->count == table->limit)
        table->first_free = table->count;
    while (table_get(table, table->first_free))
        table->first_free++;
    *handle = table->first_free;
    return 0;
}

void table_put(struct table *table, uint32_t handle, void *object)
{
    /* Pairs with the acquire load in table_get(). */
    atomic_store_explicit(&table->slots[handle], object, memory_order_release);
    if (handle >= table->limit)
        table->limit = handle + 1;
    table->count++;
}

void table_remove(struct table *table, uint32_t handle)
{
    atomic_store_explicit(&table->slots[handle], NULL, memory_order_relaxed);
    table->count--;
    if (handle < table->first_free)
        table->first_free = handle;
}
