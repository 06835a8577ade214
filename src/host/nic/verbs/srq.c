#include "host/nic/verbs/srq.h"

void srq_note_taken(struct srq *srq)
{
    /* The release pairs with the library's posting, which may then reuse the WQE. */
    atomic_store_explicit(&srq->memory.page->taken, ++srq->taken, memory_order_release);
    __builtin_prefetch(ring_entry(&srq->memory.ring, srq->taken));
    if (srq->limit && !ring_peek(&srq->memory.ring, srq->taken + srq->limit - 1)) {
        srq->limit = 0;
        event_raise(&srq->context->async_events, &srq->async_event, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
}
