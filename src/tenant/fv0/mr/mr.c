#include "tenant/fv0/mr/mr.h"

#include <sys/mman.h>

#define WRITING_ACCESS                                                             \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
     IBV_ACCESS_MW_BIND)

int mr_protection(uint32_t access)
{
    return access & WRITING_ACCESS ? PROT_READ | PROT_WRITE : PROT_READ;
}

/* Returns the link that points to the key's region, or else the chain's end. Hold either lock. */
static struct soft_mr **find_key(const struct soft_context *context, uint32_t key)
{
    struct soft_mr **link = &context->mrs_by_key[key / (KEY_TAG_MASK + 1) % KEY_BUCKETS];

    while (*link && (*link)->verbs.lkey != key)
        link = &(*link)->next_by_key;
    return link;
}

struct soft_mr *mr_find_by_key(const struct soft_context *context, uint32_t key)
{
    return *find_key(context, key);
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

enum read_method {
    READ_BY_ENGINE,
    READ_BY_KERNEL,
    READ_BY_LOAD,
};

static enum read_method choose_read_method(const struct soft_mr *mr)
{
    if (mr->is_dmabuf || region_is_null(mr->registered.size, mr->registered.access))
        return READ_BY_ENGINE;
    /* `has_no_holes` is cleared before the range forgets a loss, so it is read second. */
    if (mr_is_on_demand(mr) && !(ranges_is_readable(mr->range) && mr->has_no_holes))
        return READ_BY_KERNEL;
    if (!ranges_is_readable(mr->range))
        return READ_BY_ENGINE;
    /*
     * A file that can be truncated must be read by a system call. If the engine has mapped the
     * file, it is cheaper to let the engine read the payload.
     */
    if (mr->has_truncatable_file)
        return mr->is_mapped ? READ_BY_ENGINE : READ_BY_KERNEL;
    return READ_BY_LOAD;
}

struct readable_mr mr_find_readable(const struct ibv_pd *pd, uint32_t key)
{
    struct soft_context *context = soft_context_of(pd->context);
    struct readable_mr found = {.generation = ranges_generation, .key = key};

    spin_lock(&context->keys_lock);

    const struct soft_mr *mr = *find_key(context, key);
    enum read_method method =
        mr && mr->registered.pd == pd->handle ? choose_read_method(mr) : READ_BY_ENGINE;
    if (method != READ_BY_ENGINE) {
        found.needs_kernel = method == READ_BY_KERNEL;
        found.iova = mr->registered.iova;
        found.size = mr->registered.size;
        found.address = mr->registered.address;
    }
    spin_unlock(&context->keys_lock);
    return found;
}
