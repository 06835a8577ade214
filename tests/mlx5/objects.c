/* The card's table of objects, and its access to programs' memory. */
#include <stdlib.h>
#include <sys/uio.h>

#include "card.h"

/* mlx5 gives the lowest keys and QP numbers special meanings. */
#define FIRST_HANDLE 0x200

static struct object *objects[CARD_OBJECTS];

/* Handles go round, so that a stale key or QP number stays invalid for long. */
void *object_create(struct card_context *context, enum object_kind kind, size_t size,
                    struct object *pd)
{
    static uint32_t next;

    for (uint32_t tries = 0; objects[next % CARD_OBJECTS]; tries++, next++) {
        if (tries == CARD_OBJECTS)
            return NULL;
    }

    struct object *object = objects[next % CARD_OBJECTS] = calloc(1, size);
    if (!object)
        return NULL;
    *object = (struct object){
        .kind = kind, .handle = FIRST_HANDLE + next++ % CARD_OBJECTS, .context = context, .pd = pd};
    list_append(&context->objects[kind], &object->link);
    if (pd)
        pd->users++;
    return object;
}

void *object_find(const struct card_context *context, enum object_kind kind, uint32_t handle)
{
    struct object *object =
        handle - FIRST_HANDLE < CARD_OBJECTS ? objects[handle - FIRST_HANDLE] : NULL;

    return object && object->kind == kind && (!context || object->context == context) ? object
                                                                                      : NULL;
}

void object_destroy(struct object *object)
{
    if (object->kind == OBJECT_QP) {
        struct card_qp *qp = (struct card_qp *)object;

        qp->send_cq->base.users--;
        qp->receive_cq->base.users--;
        if (qp->srq)
            qp->srq->base.users--;
    }
    if (object->pd)
        object->pd->users--;
    list_remove(&object->link);
    objects[object->handle - FIRST_HANDLE] = NULL;
    free(object);
}

bool memory_translate(const struct object *pd, uint32_t key, uint64_t iova, uint64_t size,
                      uint32_t access, struct card_span *span)
{
    const struct card_mr *mr = object_find(pd->context, OBJECT_MR, key);

    *span = (struct card_span){pd->context->pid, mr ? mr->address + iova - mr->iova : 0, size};
    return !size || (mr && mr->base.pd == pd && (mr->access & access) == access &&
                     iova >= mr->iova && range_fits(iova - mr->iova, size, mr->size));
}

bool memory_read(pid_t pid, uint64_t address, void *to, size_t size)
{
    return process_vm_readv(pid, &(struct iovec){to, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

bool memory_write(pid_t pid, uint64_t address, const void *from, size_t size)
{
    struct iovec pieces[] = {{(void *)address, size - 1}, {(void *)(address + size - 1), 1}};

    return !size || process_vm_writev(pid, &(struct iovec){(void *)from, size}, 1, pieces, 2, 0) ==
                        (ssize_t)size;
}
