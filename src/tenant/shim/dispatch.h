/*
 * The macros that define the exported verbs. A verb goes to fv0's provider (soft_NAME), to the
 * program's own libibverbs, or to the gate's wrapper (gated_NAME), which then calls one of those
 * two.
 */
#pragma once

#include "tenant/common/errors.h"
#include "tenant/common/system.h"
#include "tenant/fv0/core/faults.h"
#include "tenant/fv0/provider/device.h"
#include "tenant/shim/newer_verbs.h"
#include "tenant/wrapper/accounting.h"

#define EXPORT __attribute__((visibility("default")))

static inline bool is_soft(const struct ibv_context *context)
{
    return soft_owns(context->device);
}

#define NO_OBJECT null_with_errno(-EOPNOTSUPP)
#define NO_SUPPORT positive_errno(-EOPNOTSUPP)

/*
 * Each macro after the first defines one exported verb. EITHER evaluates `ours` on a software
 * device and `theirs` on a real device. In VERB_AS `theirs` is the system's function, and in VERB
 * `ours` is soft_NAME as well.
 */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
/* Calls the system's function, or gives `refusal` if the program's libibverbs is older than it. */
#define SYSTEM_OR(refusal, context, name, arguments)                 \
    ({                                                               \
        typeof(&name) function = SYSTEM_OF((context)->device, name); \
        function ? function arguments : (refusal);                   \
    })
#define VERB_AS(type, name, context, ours, parameters, arguments) \
    EITHER(type, name, context, ours, SYSTEM_OF((context)->device, name) arguments, parameters)
#define EITHER(type, name, context, ours, theirs, parameters) \
    EXPORT type name parameters                               \
    {                                                         \
        return is_soft(context) ? (ours) : (theirs);          \
    }
#define VERB(type, name, context, parameters, arguments) \
    VERB_AS(type, ibv_##name, context, soft_##name arguments, parameters, arguments)
/* A verb that goes to the gate's wrapper, on either kind of device. */
#define GATED(type, name, parameters, arguments) \
    EXPORT type ibv_##name parameters            \
    {                                            \
        return gated_##name arguments;           \
    }
/*
 * With FALLIBLE, `fairverbs fault` can make the verb fail on a software device. The verb then
 * returns `failure` with errno set. With ACCOUNTED, quotas and markings apply on a real device.
 */
#define UNLESS_FAULT(name, context, failure, call) \
    (faults_inject(context, VERB_##name) ? (failure) : (call))
#define FALLIBLE(type, name, context, failure, parameters, arguments) \
    VERB_AS(type, ibv_##name, context,                                \
            UNLESS_FAULT(name, context, failure, soft_##name arguments), parameters, arguments)
#define FALLIBLE_ACCOUNTED(type, name, context, failure, parameters, arguments)                    \
    EITHER(type, ibv_##name, context, UNLESS_FAULT(name, context, failure, soft_##name arguments), \
           accounting_##name arguments, parameters)
/* A verb that destroys an object, and on a real device refunds the object's quota. */
#define DESTROY(name, object, quota, size_bytes, ours, theirs)         \
    EITHER(int, ibv_##name, (object)->context,                         \
           UNLESS_FAULT(name, (object)->context, errno, ours(object)), \
           REFUNDED(object, quota, size_bytes, theirs(object)), (struct ibv_##object * object))
#define FALLIBLE_GATED(type, name, context, failure, parameters, arguments)                      \
    EXPORT type ibv_##name parameters                                                            \
    {                                                                                            \
        return is_soft(context) && faults_inject(context, VERB_##name) ? (failure)               \
                                                                       : gated_##name arguments; \
    }
/* A verb that software devices do not support. */
#define SYSTEM_ONLY(type, name, context, refusal, parameters, arguments)                           \
    EITHER(type, ibv_##name, context, refusal, SYSTEM_OR(refusal, context, ibv_##name, arguments), \
           parameters)
#define SYSTEM_ONLY_VOID(name, object)                              \
    EXPORT void ibv_##name(struct ibv_##object *object)             \
    {                                                               \
        if (!is_soft(object->context))                              \
            SYSTEM_OF(object->context->device, ibv_##name)(object); \
    }
// NOLINTEND(bugprone-macro-parentheses)
