#include "tenant/wrapper/context.h"

#include <sys/eventfd.h>

#include "base/log.h"

struct table gated_contexts;

void gated_note_ungated_qp(struct gated_context *context)
{
    if (!atomic_exchange(&context->has_ungated_qp, true))
        log_line(
            "a QP on %s is not isolated, because the gate cannot handle that kind of QP or its CQ; "
            "'fairverbs top' shows its traffic as unmanaged",
            context->provider.verbs->device->name);
}

void gated_wake_progress_thread(struct progress_thread *progress)
{
    if (progress->has_thread)
        eventfd_write(progress->wake_fd, 1);
}
