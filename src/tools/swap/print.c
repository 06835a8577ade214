/* Prints an export's status as text. */
#include "base/units.h"
#include "tools/common/columns.h"
#include "tools/swap/tools.h"

static struct units_text size_at(const json_t *object, const char *key)
{
    return units_format_size(number_at(object, key));
}

static const char *name_of(const json_t *object)
{
    return *text_at(object, "name") ? text_at(object, "name") : "(shared)";
}

static void print_summary(const json_t *status)
{
    static const char *const degradations[][2] = {
        {"degraded_bytes", "with too few copies"},
        {"unreachable_bytes", "only on servers that are down"},
        {"lost_bytes", "LOST"},
    };
    const json_t *scheduler = json_object_get(status, "scheduler");

    printf("%s: %s stored, %.0f of each page%s", text_at(status, "socket"),
           size_at(status, "stored_bytes").text, number_at(status, "replicas"),
           bool_at(status, "for_swap") ? "" : ", not for swap");
    for (size_t i = 0; i < ARRAY_SIZE(degradations); i++) {
        if (number_at(status, degradations[i][0]))
            printf(", %s %s", size_at(status, degradations[i][0]).text, degradations[i][1]);
    }
    printf("; %.0f bad copies, %.0f failed requests, %.0f restarts\n",
           number_at(status, "bad_checksums"), number_at(status, "failed_requests"),
           number_at(status, "restarts"));
    printf("scheduler: %s, %.0f threads; requests take %s, at %s\n", text_at(scheduler, "mode"),
           number_at(scheduler, "threads"),
           units_format_time(number_at(scheduler, "latency_ns")).text,
           units_format_si(number_at(scheduler, "rate_bps"), "b/s").text);
}

static void print_problems(const json_t *servers)
{
    const json_t *each;
    size_t i;

    json_array_foreach (servers, i, each) {
        if (text_at(each, "problem"))
            printf("%s is down: %s\n", text_at(each, "address"), text_at(each, "problem"));
    }
}

static void print_cgroup_problems(const json_t *applications)
{
    const json_t *each;
    size_t i;

    json_array_foreach (applications, i, each) {
        if (text_at(each, "cgroup_problem"))
            printf("%s is not charged by its cgroup: %s\n", name_of(each),
                   text_at(each, "cgroup_problem"));
    }
}

int swap_print_status(json_t *status)
{
    struct columns tables[] = {
        {.alignment = "lrrl"}, {.alignment = "llrrr"}, {.alignment = "lrlrrrrrl"}};
    json_t *each;
    size_t i;
    int error = 0;

    print_summary(status);
    print_problems(json_object_get(status, "servers"));
    print_cgroup_problems(json_object_get(status, "applications"));
    columns_add(&tables[0], "EXPORT\tSIZE\tSTORED\tDEVICE");
    json_array_foreach (json_object_get(status, "exports"), i, each)
        columns_add(&tables[0], "%s\t%s\t%s\t%s", name_of(each), size_at(each, "size_bytes").text,
                    size_at(each, "stored_bytes").text,
                    text_at(each, "device") ? text_at(each, "device") : "-");
    columns_add(&tables[1], "SERVER\tSTATE\tGRANTED\tQUOTA\tDISCONNECTIONS");
    json_array_foreach (json_object_get(status, "servers"), i, each)
        columns_add(&tables[1], "%s\t%s\t%s\t%s\t%.0f", text_at(each, "address"),
                    bool_at(each, "up") ? "up" : "DOWN", size_at(each, "granted_bytes").text,
                    size_at(each, "quota_bytes").text, number_at(each, "disconnections"));
    columns_add(&tables[2],
                "APPLICATION\tWEIGHT\tCRITICAL\tCORES\tLOADED\tSTORED\tPREFETCHED\tUSED\tCGROUP");
    json_array_foreach (json_object_get(status, "applications"), i, each)
        columns_add(&tables[2], "%s\t%.0f\t%s\t%zu\t%s\t%s\t%s\t%s\t%s", name_of(each),
                    number_at(each, "weight"), bool_at(each, "latency_critical") ? "yes" : "no",
                    json_array_size(json_object_get(each, "cores")),
                    size_at(each, "demand_bytes").text, size_at(each, "store_bytes").text,
                    size_at(each, "prefetch_bytes").text, size_at(each, "prefetch_hit_bytes").text,
                    text_at(each, "cgroup") ? text_at(each, "cgroup") : "-");
    for (i = 0; i < ARRAY_SIZE(tables); i++) {
        putchar('\n');
        error |= columns_print(&tables[i]);
    }
    return error;
}
