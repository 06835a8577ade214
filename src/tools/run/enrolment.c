#include "tools/run/enrolment.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi/library.h"
#include "base/os/self.h"
#include "ipc/client.h"
#include "params/gate_variables.h"
#include "params/tenant_limits.h"
#include "params/tenant_spec.h"
#include "params/terms.h"

static struct tenant_limits *limits_of(void *spec)
{
    return &((struct tenant_spec *)spec)->limits;
}

int enrolment_set_tenant(void *spec, const char *text, struct reason *reason)
{
    return tenant_spec_set_name(spec, text, reason);
}

int enrolment_set_account(void *spec, const char *text, struct reason *reason)
{
    char name[LIMIT_NAME_SIZE];

    (void)spec;
    if (account_name_parse(text, name, reason))
        return -EINVAL;
    return setenv(ACCOUNT_VARIABLE, name, 1) ? reason_set(reason, -EINVAL, "out of memory") : 0;
}

int enrolment_set_endpoint(void *spec, const char *text, struct reason *reason)
{
    char name[LIMIT_NAME_SIZE];

    (void)spec;
    if (tenant_name_parse(text, name, reason))
        return -EINVAL;
    return setenv(ENDPOINT_VARIABLE, name, 1) ? reason_set(reason, -EINVAL, "out of memory") : 0;
}

int enrolment_set_weight(void *spec, const char *text, struct reason *reason)
{
    return tenant_spec_set_weight(spec, text, reason);
}

int enrolment_set_class(void *spec, const char *text, struct reason *reason)
{
    return tenant_spec_set_class(spec, text, reason);
}

int enrolment_set_max_rate(void *spec, const char *text, struct reason *reason)
{
    return limit_parse_rate(text, &limits_of(spec)->max_rate_bps, reason);
}

int enrolment_set_chunk_size(void *spec, const char *text, struct reason *reason)
{
    return limit_parse_chunk_size(text, &limits_of(spec)->chunk_bytes, reason);
}

int enrolment_set_bytes_per_wait(void *spec, const char *text, struct reason *reason)
{
    return limit_parse_bytes_per_wait(text, &limits_of(spec)->bytes_per_wait, reason);
}

static bool list_contains(const char *list, const char *item)
{
    for (const char *at = list; (at = strstr(at, item)); at++) {
        if ((at == list || at[-1] == ':') && strchr(":", at[strlen(item)]))
            return true;
    }
    return false;
}

static int add_to_list(const char *variable, const char *item, bool goes_first)
{
    const char *old = getenv(variable);
    char *list;

    if (!old || !*old)
        return setenv(variable, item, 1) ? -ENOMEM : 0;
    if (list_contains(old, item))
        return 0;
    if (asprintf(&list, "%s:%s", goes_first ? item : old, goes_first ? old : item) < 0)
        return -ENOMEM;

    int error = setenv(variable, list, 1) ? -ENOMEM : 0;
    free(list);
    return error;
}

/*
 * Takes the library of any other installation out of LD_PRELOAD. With two, a program would see each
 * software device twice, and pass two gates.
 */
static int remove_other_preloads(const char *own)
{
    const char *old = getenv("LD_PRELOAD");
    char *rest, *entries = strdup(old ? old : ""), *kept = calloc(1, old ? strlen(old) + 1 : 1);
    bool has_other = false;

    for (char *entry = entries && kept ? strtok_r(entries, ": ", &rest) : NULL; entry;
         entry = strtok_r(NULL, ": ", &rest)) {
        const char *slash = strrchr(entry, '/');

        if (strcmp(entry, own) != 0 && strcmp(slash ? slash + 1 : entry, LIBRARY_PRELOAD_NAME) == 0)
            has_other = true;
        else
            stpcpy(stpcpy(strchr(kept, '\0'), *kept ? ":" : ""), entry);
    }

    int error = !entries || !kept || (has_other && setenv("LD_PRELOAD", kept, 1)) ? -ENOMEM : 0;
    free(entries);
    free(kept);
    return error;
}

/* The loader would skip a missing library in silence, and the program would not be isolated. */
static int preload(struct reason *reason)
{
    char library[PATH_MAX];
    int error = self_find(LIBRARY_LIBC_HOOKS, library, reason);

    if (error || (error = self_find(LIBRARY_DROP_IN, library, reason)) ||
        (error = self_find(LIBRARY_PRELOAD, library, reason)))
        return error;
    if (strpbrk(library, ":;"))
        return reason_set(reason, -EINVAL,
                          "the loader cannot take the ':' or ';' in %.250s; move fairverbs",
                          library);

    /* The loader splits LD_PRELOAD at spaces, so use the bare name and rely on LD_LIBRARY_PATH. */
    bool has_space = strchr(library, ' ');
    const char *entry = has_space ? LIBRARY_PRELOAD_NAME : library;
    if (remove_other_preloads(entry) || add_to_list("LD_PRELOAD", entry, false) ||
        (has_space && add_to_list("LD_LIBRARY_PATH", dirname(library), true)))
        return reason_set(reason, -ENOMEM, "out of memory");
    return 0;
}

static int export_gate_variables(void)
{
    const struct gate_variable *variable;

    for (size_t i = 0; (variable = gate_variable_at(i)); i++) {
        if (setenv(variable->name, variable->value, variable->overwrites))
            return -ENOMEM;
    }
    return 0;
}

int enrolment_export(const struct tenant_spec *spec, const struct terms *account,
                     struct reason *reason)
{
    int error = preload(reason);

    if (error)
        return error;
    if (add_to_list("ASAN_OPTIONS", ENROLMENT_ASAN_OPTION, true) || tenant_spec_export(spec) ||
        (account->values[TERM_REQUIRE_GATE] && export_gate_variables()))
        return reason_set(reason, -ENOMEM, "out of memory");
    return 0;
}
