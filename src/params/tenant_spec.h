/*
 * Builds a tenant_spec from flags or from the environment, and exports the spec to a command. The
 * module has no state but the environment, so tenant_spec_export() is not thread-safe.
 */
#pragma once

#include "abi/tenant_spec.h"
#include "base/log.h"

/* These four parse a user's text, and return 0 or -EINVAL with the form that was expected. */
int tenant_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason);
int tenant_spec_set_name(struct tenant_spec *spec, const char *text, struct reason *reason);
int tenant_spec_set_weight(struct tenant_spec *spec, const char *text, struct reason *reason);
int tenant_spec_set_class(struct tenant_spec *spec, const char *text, struct reason *reason);

/*
 * Adds PeRF's variables to the ceilings. A size that the spec already has overrides PeRF's, and the
 * lower of two rates applies. Returns 0 or -EINVAL.
 */
int tenant_spec_add_perf_variables(struct tenant_spec *spec, struct reason *reason);

/*
 * Names a new tenant after a command, and gives the tenant a random run id. The command's path may
 * hold any bytes.
 */
void tenant_spec_name_after(struct tenant_spec *spec, const char *command);

/* Checks every field of a spec that a client has sent. */
bool tenant_spec_is_valid(const struct tenant_spec *spec);

/*
 * Writes the spec to the environment. Variables that the spec leaves unset are removed, so that the
 * values of an enclosing run are not inherited. Returns 0 or -ENOMEM.
 */
int tenant_spec_export(const struct tenant_spec *spec);

/* Returns the name of a variable that tenant_spec_export() writes, or NULL after the last. */
const char *tenant_spec_variable(size_t index);

/* Whether the environment names a tenant, as it does inside a run. */
bool tenant_spec_is_exported(void);

/*
 * Reads our variables and PeRF's. If they name no tenant, the process becomes a new tenant. Returns
 * 0 or -EINVAL.
 */
int tenant_spec_import(struct tenant_spec *spec, struct reason *reason);
