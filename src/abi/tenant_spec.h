/* Who a process says it is. `fairverbs run` passes this to its command in the environment. */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"
#include "abi/tenant_limits.h"
#include "base/log.h"
#include "sched/class.h"

struct tenant_spec {
    char name[LIMIT_NAME_SIZE];
    /*
     * Zero if the user chose the name: all who give it are one tenant. Otherwise the name is the
     * command's, and this number tells one run of it from another.
     */
    uint64_t run_id;
    uint32_t weight;               /* Zero leaves it as it is, at first 1. */
    uint32_t pinned_class;         /* enum load_class; CLASS_IDLE leaves it as it is. */
    struct tenant_limits limits;   /* From flags. They replace the tenant's. */
    struct tenant_limits ceilings; /* From variables. They then lower it, and never raise it. */
};

/* Each takes a user's text, and returns 0 or -EINVAL with the form that was expected. */
int tenant_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason);
int tenant_spec_set_name(struct tenant_spec *spec, const char *text, struct reason *reason);
int tenant_spec_set_weight(struct tenant_spec *spec, const char *text, struct reason *reason);
int tenant_spec_set_class(struct tenant_spec *spec, const char *text, struct reason *reason);

/*
 * Adds PeRF's variables to the ceilings. The spec's own sizes beat theirs, and the lower rate
 * holds. Returns 0 or -EINVAL.
 */
int tenant_spec_add_perf_variables(struct tenant_spec *spec, struct reason *reason);

/* Makes the spec a new tenant that is named after a command, whatever bytes its path has. */
void tenant_spec_name_after(struct tenant_spec *spec, const char *command);

/* For the daemon, which trusts no field. */
bool tenant_spec_is_valid(const struct tenant_spec *spec);

/* Sets or removes every variable, so that an outer run's do not leak in. Returns 0 or -ENOMEM. */
int tenant_spec_export(const struct tenant_spec *spec);

/* The name of each of those variables, and NULL after the last. */
const char *tenant_spec_variable(size_t index);

/* Whether the environment names a tenant, as it does inside a run. */
bool tenant_spec_is_exported(void);

/*
 * Reads our variables and PeRF's. With no name there, this process is a tenant of its own. Returns
 * 0 or -EINVAL.
 */
int tenant_spec_import(struct tenant_spec *spec, struct reason *reason);
