#include "tenant/fv0/mr/mr.h"

/* Returns the link that points to the key's region, or else the chain's end. Hold `keys_lock`. */
static struct soft_mr **find_key(const struct soft_context *context, uint32_t key)
{
    struct soft_mr **link = &context->mrs_by_key[key / (KEY_TAG_MASK + 1) % KEY_BUCKETS];

    while (*link && (*link)->verbs.lkey != key)
        link = &(*link)->next_by_key;
    return link;
}

void mr_link_key(struct soft_context *context, struct soft_mr *mr)
{
    spin_lock(&context->keys_lock);
    mr->next_by_key = NULL;
    *find_key(context, mr->verbs.lkey) = mr;
    spin_unlock(&context->keys_lock);
    ranges_generation++;
}

void mr_unlink_key(struct soft_context *context, const struct soft_mr *mr)
{
    spin_lock(&context->keys_lock);
    *find_key(context, mr->verbs.lkey) = mr->next_by_key;
    spin_unlock(&context->keys_lock);
    ranges_generation++;
}

struct readable_mr mr_find_readable(const struct ibv_pd *pd, uint32_t key)
{
    struct soft_context *context = soft_context_of(pd->context);
    struct readable_mr found = {.generation = ranges_generation, .key = key};

    spin_lock(&context->keys_lock);

    /*
     * A file that can be truncated must be read by a system call. If the engine has mapped the
     * file, it is cheaper to let the engine read the payload.
     */
    const struct soft_mr *mr = *find_key(context, key);
    if (mr && mr->registered.pd == pd->handle && !(mr->has_truncatable_file && mr->is_mapped) &&
        ranges_is_readable(mr->range)) {
        found.needs_kernel = mr->has_truncatable_file;
        found.iova = mr->registered.iova;
        found.size = mr->registered.size;
        found.address = mr->registered.address;
    }
    spin_unlock(&context->keys_lock);
    return found;
}
