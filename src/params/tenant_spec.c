#include "params/tenant_spec.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wctype.h>

#include "base/units.h"
#include "params/perf_variables.h"
#include "params/tenant_limits.h"

/* Whether the name is printable UTF-8, regardless of the calling program's locale. */
static bool is_printable(const char *name)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    wchar_t wide[LIMIT_NAME_SIZE];
    size_t length = mbstowcs(wide, name, ARRAY_SIZE(wide));
    bool printable = length != (size_t)-1;

    for (size_t i = 0; printable && i < length; i++)
        printable = iswprint(wide[i]);
    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    return printable;
}

/* The fast path: loading a locale takes a hundred times as long as this check. */
static bool is_printable_ascii(const char *name)
{
    while (*name >= ' ' && *name <= '~')
        name++;
    return !*name;
}

static bool is_name(const char *text)
{
    return *text && strnlen(text, LIMIT_NAME_SIZE) < LIMIT_NAME_SIZE &&
           (is_printable_ascii(text) || is_printable(text));
}

int tenant_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason)
{
    if (!is_name(text))
        return reason_set(reason, -EINVAL, "give 1 to %d bytes of printable UTF-8",
                          LIMIT_NAME_SIZE - 1);
    snprintf(name, LIMIT_NAME_SIZE, "%s", text);
    return 0;
}

int tenant_spec_set_name(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    return tenant_name_parse(text, spec->name, reason);
}

int tenant_spec_set_weight(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    uint64_t weight;

    if (units_parse_count(text, 1, LIMIT_WEIGHT, &weight))
        return reason_set(reason, -EINVAL, "give a whole number from 1 to %d", LIMIT_WEIGHT);
    spec->weight = weight;
    return 0;
}

int tenant_spec_set_class(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    enum load_class class;

    if (class_parse(text, &class))
        return reason_set(reason, -EINVAL, "give latency, rate or bulk");
    spec->pinned_class = class;
    return 0;
}

static int set_run_id(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 1, UINT64_MAX, &spec->run_id))
        return reason_set(reason, -EINVAL, "leave this variable to 'fairverbs run'");
    return 0;
}

static int set_max_rate(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    /* tenant_spec_export() writes bits a second, with no unit. */
    if (units_parse_count(text, 1, UNITS_HIGHEST_RATE_BPS, &spec->ceilings.max_rate_bps) == 0)
        return 0;
    return limit_parse_rate(text, &spec->ceilings.max_rate_bps, reason);
}

static int set_chunk_size(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    return limit_parse_chunk_size(text, &spec->ceilings.chunk_bytes, reason);
}

static int set_bytes_per_wait(struct tenant_spec *spec, const char *text, struct reason *reason)
{
    return limit_parse_bytes_per_wait(text, &spec->ceilings.bytes_per_wait, reason);
}

static struct tenant_limits effective_limits(const struct tenant_spec *spec)
{
    struct tenant_limits limits = spec->limits;

    tenant_limits_tighten(&limits, &spec->ceilings);
    return limits;
}

int tenant_spec_add_perf_variables(struct tenant_spec *spec, struct reason *reason)
{
    struct tenant_limits own = effective_limits(spec);
    struct perf_variables perf;

    if (perf_variables_read(&perf, reason))
        return -EINVAL;
    if (own.chunk_bytes)
        perf.tenant.chunk_bytes = 0;
    if (own.bytes_per_wait)
        perf.tenant.bytes_per_wait = 0;
    tenant_limits_tighten(&spec->ceilings, &perf.tenant);
    return 0;
}

void tenant_spec_name_after(struct tenant_spec *spec, const char *command)
{
    const char *name = basename(command);

    snprintf(spec->name, sizeof(spec->name), "%s", *name ? name : "unnamed");
    if (!is_name(spec->name)) {
        for (char *c = spec->name; *c; c++) {
            if ((unsigned char)*c < ' ' || (unsigned char)*c > '~')
                *c = '?';
        }
    }
    /*
     * The id must be unguessable: a process that knows it can join the run, even from another
     * container.
     */
    arc4random_buf(&spec->run_id, sizeof(spec->run_id));
    spec->run_id |= 1;
}

bool tenant_spec_is_valid(const struct tenant_spec *spec)
{
    return is_name(spec->name) && spec->weight <= LIMIT_WEIGHT &&
           spec->pinned_class < CLASS_COUNT && tenant_limits_are_valid(&spec->limits) &&
           tenant_limits_are_valid(&spec->ceilings);
}

enum tenant_variable {
    VARIABLE_NAME,
    VARIABLE_RUN_ID,
    VARIABLE_WEIGHT,
    VARIABLE_CLASS,
    VARIABLE_MAX_RATE,
    VARIABLE_CHUNK_SIZE,
    VARIABLE_BYTES_PER_WAIT,
    VARIABLE_COUNT,
};

static const struct {
    const char *name;
    int (*set)(struct tenant_spec *spec, const char *text, struct reason *reason);
} variables[VARIABLE_COUNT] = {
    [VARIABLE_NAME] = {"FAIRVERBS_TENANT", tenant_spec_set_name},
    [VARIABLE_RUN_ID] = {"FAIRVERBS_RUN_ID", set_run_id},
    [VARIABLE_WEIGHT] = {"FAIRVERBS_WEIGHT", tenant_spec_set_weight},
    [VARIABLE_CLASS] = {"FAIRVERBS_CLASS", tenant_spec_set_class},
    [VARIABLE_MAX_RATE] = {"FAIRVERBS_MAX_RATE", set_max_rate},
    [VARIABLE_CHUNK_SIZE] = {"FAIRVERBS_CHUNK_SIZE", set_chunk_size},
    [VARIABLE_BYTES_PER_WAIT] = {"FAIRVERBS_BYTES_PER_WAIT", set_bytes_per_wait},
};

static void format_number(char value[LIMIT_NAME_SIZE], uint64_t number)
{
    if (number)
        snprintf(value, LIMIT_NAME_SIZE, "%" PRIu64, number);
}

int tenant_spec_export(const struct tenant_spec *spec)
{
    char values[VARIABLE_COUNT][LIMIT_NAME_SIZE] = {0};
    struct tenant_limits limits = effective_limits(spec);

    snprintf(values[VARIABLE_NAME], LIMIT_NAME_SIZE, "%s", spec->name);
    format_number(values[VARIABLE_RUN_ID], spec->run_id);
    format_number(values[VARIABLE_WEIGHT], spec->weight);
    format_number(values[VARIABLE_MAX_RATE], limits.max_rate_bps);
    format_number(values[VARIABLE_CHUNK_SIZE], limits.chunk_bytes);
    if (limits.bytes_per_wait == GOVERNOR_NO_WAITS)
        snprintf(values[VARIABLE_BYTES_PER_WAIT], LIMIT_NAME_SIZE, "none");
    else
        format_number(values[VARIABLE_BYTES_PER_WAIT], limits.bytes_per_wait);
    if (spec->pinned_class != CLASS_IDLE)
        snprintf(values[VARIABLE_CLASS], LIMIT_NAME_SIZE, "%s", class_name(spec->pinned_class));

    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        if (*values[i] ? setenv(variables[i].name, values[i], 1) : unsetenv(variables[i].name))
            return -ENOMEM;
    }
    return 0;
}

const char *tenant_spec_variable(size_t index)
{
    return index < VARIABLE_COUNT ? variables[index].name : NULL;
}

bool tenant_spec_is_exported(void)
{
    const char *name = getenv(variables[VARIABLE_NAME].name);

    return name && *name;
}

int tenant_spec_import(struct tenant_spec *spec, struct reason *reason)
{
    *spec = (struct tenant_spec){0};
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        const char *text = getenv(variables[i].name);
        struct reason expected;

        if (text && *text && variables[i].set(spec, text, &expected))
            return reason_set(reason, -EINVAL, "%s is '%.100s': %s", variables[i].name, text,
                              expected.text);
    }
    if (!*spec->name)
        tenant_spec_name_after(spec, program_invocation_name);
    return tenant_spec_add_perf_variables(spec, reason);
}
