#include "tenant/wrapper/context.h"

#include <sys/eventfd.h>

struct table gated_contexts;

void gated_wake_progress_thread(struct progress_thread *progress)
{
    if (progress->has_thread)
        eventfd_write(progress->wake_fd, 1);
}
