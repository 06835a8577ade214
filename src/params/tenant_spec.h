/* Builds a tenant_spec from flags or from the environment, and exports the spec to a command. */
#pragma once

#include "abi/tenant_spec.h"
#include "base/log.h"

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
