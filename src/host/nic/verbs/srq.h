/* Shared receive queues. */
#pragma once

#include "abi/queues.h"
#include "host/nic/memory/mr_lookup.h"
#include "host/nic/verbs/context.h"

struct srq {
    struct srq_memory memory;
    uint32_t taken; /* The index of the next receive. */
    uint32_t limit; /* An event is due when fewer receives than this are left. */
    uint32_t depth, most_sges;
    struct mr_lookup lookup; /* Receives name regions of the SRQ's PD, not of the QP's. */
    struct pd *pd;
    struct context *context;
    struct event_source async_event;
    struct segment *segment;
    uint32_t users;
};

/* On the engine's thread: a QP has copied out the next receive. */
void srq_note_taken(struct srq *srq);
