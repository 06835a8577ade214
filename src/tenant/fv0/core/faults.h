/*
 * Makes verbs fail as `fairverbs fault` has ordered. The check comes before the gate, so that it
 * counts only the program's own calls. The daemon keeps the count, across all of a tenant's
 * processes.
 *
 * Any thread may call these functions. The check is one load from the context's page, unless a rule
 * names the verb. It then takes process_lock() and asks the daemon.
 */
#pragma once

#include "abi/fault.h"
#include "tenant/fv0/core/context.h"

bool faults_ask_daemon(struct soft_context *context, enum fault_verb verb);

/* Whether this call on a software device is to fail. If so, errno has been set. */
static inline bool faults_inject(struct ibv_context *verbs, enum fault_verb verb)
{
    struct soft_context *context = soft_context_of(verbs);
    uint32_t faulty = atomic_load_explicit(&context->page->fault_verbs, memory_order_relaxed);

    return unlikely(faulty >> verb & 1) && faults_ask_daemon(context, verb);
}

/* Adds the check to the verbs that programs call through the context's function pointers. */
void faults_patch(struct ibv_context *verbs);
