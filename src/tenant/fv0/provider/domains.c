#include "tenant/fv0/provider/domains.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/mr/mr.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/cq.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"

/* IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC, a permission that fv0 has no use for. */
#define ALLOW_UNPROTECTED_MEMORY (1 << 2)
#define KNOWN_PARENT_ATTRIBUTES                                                        \
    (IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT | \
     ALLOW_UNPROTECTED_MEMORY)

struct thread_domain {
    struct ibv_td verbs;
    struct list link;
};

struct parent_domain {
    struct ibv_pd verbs;
    const struct ibv_pd *pd;
    const struct ibv_td *td; /* Or NULL. */
    struct list link;
};

/* Those of all contexts. Under process_lock(). */
static struct list thread_domains = {&thread_domains, &thread_domains};
static struct list parent_domains = {&parent_domains, &parent_domains};

struct ibv_td *soft_alloc_td(struct ibv_context *verbs, struct ibv_td_init_attr *init)
{
    if (init->comp_mask)
        return null_with_errno(-EINVAL);

    struct thread_domain *td = malloc(sizeof(*td));
    if (!td)
        return NULL;
    td->verbs = (struct ibv_td){.context = verbs};
    process_lock();
    list_append(&thread_domains, &td->link);
    process_unlock();
    return &td->verbs;
}

int soft_dealloc_td(struct ibv_td *verbs)
{
    struct thread_domain *td = container_of(verbs, struct thread_domain, verbs);
    bool is_used = false;

    process_lock();
    list_for_each (parent, &parent_domains, struct parent_domain, link)
        is_used |= parent->td == verbs;
    if (!is_used) {
        list_remove(&td->link);
        free(td);
    }
    process_unlock();
    return positive_errno(is_used ? -EBUSY : 0);
}

struct ibv_pd *soft_alloc_parent_domain(struct ibv_context *verbs,
                                        struct ibv_parent_domain_init_attr *init)
{
    if (!init->pd || init->pd->context != verbs || (init->td && init->td->context != verbs) ||
        (init->comp_mask & ~KNOWN_PARENT_ATTRIBUTES))
        return null_with_errno(-EINVAL);

    struct parent_domain *parent = malloc(sizeof(*parent));
    if (!parent)
        return NULL;
    *parent = (struct parent_domain){
        .verbs = {.context = verbs, .handle = init->pd->handle}, .pd = init->pd, .td = init->td};
    process_lock();
    list_append(&parent_domains, &parent->link);
    process_unlock();
    return &parent->verbs;
}

bool domains_is_parent(const struct ibv_pd *pd)
{
    list_for_each (parent, &parent_domains, struct parent_domain, link) {
        if (&parent->verbs == pd)
            return true;
    }
    return false;
}

bool domains_extend(const struct ibv_pd *pd)
{
    list_for_each (parent, &parent_domains, struct parent_domain, link) {
        if (parent->pd == pd)
            return true;
    }
    return false;
}

/* Whether any object of the table has a pointer to `pd` at this offset. */
static bool any_points_to(const struct table *objects, size_t offset, const struct ibv_pd *pd)
{
    for (uint32_t handle = 0; handle < objects->limit; handle++) {
        const uint8_t *object = table_get(objects, handle);

        if (object && *(struct ibv_pd *const *)(object + offset) == pd)
            return true;
    }
    return false;
}

static bool has_objects(const struct ibv_pd *pd)
{
    const struct soft_context *context = soft_context_of(pd->context);

    return domains_extend(pd) || ah_uses_pd(pd) ||
           any_points_to(&context->qps, offsetof(struct soft_qp, verbs.pd), pd) ||
           any_points_to(&context->srqs, offsetof(struct soft_srq, verbs.pd), pd) ||
           any_points_to(&context->cqs, offsetof(struct soft_cq, parent_domain), pd) ||
           any_points_to(&context->mrs, offsetof(struct soft_mr, verbs.pd), pd) ||
           any_points_to(&context->mws, offsetof(struct ibv_mw, pd), pd);
}

int domains_free_parent(struct ibv_pd *verbs)
{
    struct parent_domain *parent = container_of(verbs, struct parent_domain, verbs);

    if (has_objects(verbs))
        return -EBUSY;
    list_remove(&parent->link);
    free(parent);
    return 0;
}

void domains_close_context(const struct ibv_context *verbs)
{
    list_for_each (parent, &parent_domains, struct parent_domain, link) {
        if (parent->verbs.context == verbs) {
            list_remove(&parent->link);
            free(parent);
        }
    }
    list_for_each (td, &thread_domains, struct thread_domain, link) {
        if (td->verbs.context == verbs) {
            list_remove(&td->link);
            free(td);
        }
    }
}
