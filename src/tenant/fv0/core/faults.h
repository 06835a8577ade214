/*
 * Calls that `fairverbs fault` makes fail. The check stands before the gate, so that it counts the
 * program's calls and not the gate's. The daemon keeps the count, for all of a tenant's processes.
 */
#pragma once

#include "abi/fault.h"
#include "tenant/fv0/core/context.h"

bool faults_ask_daemon(struct soft_context *context, enum faulty_verb verb);

/* Whether this call, on a software device, is to fail. If so, errno says how. */
static inline bool faults_inject(struct ibv_context *verbs, enum faulty_verb verb)
{
    struct soft_context *context = soft_context_of(verbs);
    uint32_t faulty = atomic_load_explicit(&context->page->faulty_verbs, memory_order_relaxed);

    return unlikely(faulty >> verb & 1) && faults_ask_daemon(context, verb);
}

/* Puts the check before the verbs that a program reaches through the context's pointers. */
void faults_patch(struct ibv_context *verbs);
