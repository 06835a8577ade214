/*
 * Shared receive queues. A session thread creates and frees an SRQ, and maintains `users`. Only the
 * engine's thread takes receives, and changes `limit`, the ring and the lists.
 */
#pragma once

#include "abi/queues.h"
#include "host/nic/memory/mr_lookup.h"
#include "host/nic/verbs/context.h"

struct xrcd;

struct srq {
    struct srq_memory memory;
    uint32_t taken; /* The index of the next receive. */
    /*
     * The limit event is raised when fewer receives than this remain. Zero if the SRQ is not armed.
     */
    uint32_t limit;
    uint32_t depth, max_sges;
    struct mr_lookup lookup; /* Receives name regions of the SRQ's PD, not of the QP's. */
    struct pd *pd;
    struct context *context;
    struct event_source async_event;
    struct segment *segment;
    uint32_t users;

    /* The members below are only for an XRC SRQ. */
    struct xrcd *xrcd; /* NULL for an ordinary SRQ. */
    uint32_t handle, number;
    struct cq *cq;
    struct srq *next_in_bucket; /* In the directory's hash table. */
    struct list selecting_qps;  /* The receive QPs whose last request named this SRQ. */
};

/* Call this when a QP has copied out the next receive WQE. */
void srq_note_taken(struct srq *srq);
