/*
 * Which regions the engine reaches directly. Every region works staged, so this is only a speed-up,
 * and any doubt or failure leaves a region as it was. Hold process_lock().
 */
#pragma once

#include "tenant/verbs/context.h"
#include "tenant/verbs/maps.h"

struct soft_mr {
    struct ibv_mr verbs;
    struct sharing *sharing; /* NULL while it is wholly staged. */
    struct list link;        /* Among that sharing's regions. */
};

/* What lies under a region that is about to be registered. */
struct survey {
    bool is_movable;       /* Its whole pages are. */
    bool is_programs_file; /* `file` is a memfd that the program offers for sharing. */
    struct mapping file;   /* The first shared mapping in it; its inode is zero if there is none. */
};

/* Returns 0, or -EFAULT if some of the range is unmapped or lacks the `protection`. */
int sharing_survey(uint64_t address, uint64_t size, int protection, struct survey *survey);

void sharing_add(struct soft_mr *mr, const struct survey *survey);

/* The daemon has already forgotten the region. */
void sharing_remove(struct soft_mr *mr);
void sharing_close_context(struct soft_context *context);

/* A child needs its own copy of every moved page, taken before it first runs. */
void sharing_before_fork(void);
void sharing_after_fork(bool is_parent);
