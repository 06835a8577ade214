#include "tenant/common/object_set.h"

#include <errno.h>
#include <search.h>

#include "tenant/common/process.h"

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

bool object_set_add(struct object_set *set, const void *object)
{
    int saved_errno = errno;

    process_lock();
    bool is_added = tsearch(object, &set->tree, compare_addresses);
    process_unlock();
    errno = saved_errno;
    return is_added;
}

bool object_set_remove(struct object_set *set, const void *object)
{
    process_lock();
    bool was_there = tdelete(object, &set->tree, compare_addresses);
    process_unlock();
    return was_there;
}

bool object_set_has(struct object_set *set, const void *object)
{
    process_lock();
    bool is_there = tfind(object, &set->tree, compare_addresses);
    process_unlock();
    return is_there;
}

static void keep_object(void *object)
{
    (void)object;
}

void object_set_clear(struct object_set *set)
{
    process_lock();
    tdestroy(set->tree, keep_object);
    set->tree = NULL;
    process_unlock();
}
