/*
 * Builds an export's status as JSON. It works from a copy, because nothing may allocate memory
 * under the store's lock.
 */
#include <stdlib.h>
#include <unistd.h>

#include "services/swap/export/export.h"
#include "services/swap/export/nbd_device.h"

static json_int_t bytes_of(uint64_t pages)
{
    return (json_int_t)pages * (json_int_t)SWAP_PAGE_BYTES;
}

static json_t *describe_exports(const struct swap_export *swap)
{
    json_t *exports = json_array();

    for (uint32_t i = 0; i < swap->settings.partition_count; i++) {
        const struct partition *partition = &swap->partitions[i];
        const struct store *store = &swap->store;
        uint64_t size = partition->settings->size_bytes, stored = 0;

        for (uint64_t at = 0; at < size; at += store_chunk_bytes(store))
            stored += store_chunk_of(store, (partition->offset + at) / SWAP_PAGE_BYTES)->present;
        json_array_append_new(
            exports, json_pack("{s:s, s:I, s:I, s:s?}", "name", partition->settings->config.name,
                               "size_bytes", (json_int_t)size, "stored_bytes", bytes_of(stored),
                               "device", *partition->device ? partition->device : NULL));
    }
    return exports;
}

/* A problem may contain a file name that is not UTF-8, which JSON cannot hold. */
static json_t *describe_problem(const struct swap_link *link)
{
    json_t *problem = *link->problem.text ? json_string(link->problem.text) : json_null();

    return problem ? problem : json_string("see the export's log");
}

static json_t *describe_servers(const struct store *store)
{
    json_t *servers = json_array();

    for (const struct swap_link *link = store->links; link < store->links + store->link_count;
         link++)
        json_array_append_new(servers, json_pack("{s:s, s:b, s:I, s:I, s:I, s:o}", "address",
                                                 link->name, "up", store->up >> link->index & 1,
                                                 "granted_bytes", (json_int_t)link->granted_bytes,
                                                 "quota_bytes", (json_int_t)link->quota_bytes,
                                                 "disconnections", (json_int_t)link->disconnections,
                                                 "problem", describe_problem(link)));
    return servers;
}

static json_t *describe_scheduler(const struct traffic *traffic)
{
    const struct tuner *tuner = &traffic->tuner;
    const struct tuning *tuning = &tuner->tuning;
    bool is_bandwidth = tuner->switches.measures_bandwidth;
    json_t *cores = json_array();

    for (size_t i = 0; i < SWAP_THREADS && tuning->cores[i] >= 0; i++)
        json_array_append_new(cores, json_integer(tuning->cores[i]));
    return json_pack(
        "{s:s, s:i, s:f, s:b, s:[f,f,f], s:b, s:s, s:o, s:I, s:I, s:i, s:f, s:f, s:f, s:I}", "mode",
        tuner->switches.is_off ? "off"
        : tuning->threshold    ? "on-demand"
                               : "always",
        "threads", tuner->threads, is_bandwidth ? "threshold_bps" : "threshold_ns",
        tuner->threshold * (is_bandwidth ? 8e6 : 1e3), "automatic_threshold", tuning->threshold < 0,
        "boundaries", tuner->boundaries[1], tuner->boundaries[2], tuner->boundaries[3],
        "adaptive_boundaries", tuning->boundaries[0] < 0, "ramp",
        tuner->switches.ramps_at_once ? "at-once" : "singly", "cores", cores, "maintain_ns",
        (json_int_t)(tuning->maintain_s * SECOND), "check_ns",
        (json_int_t)(tuning->check_ms * MILLISECOND), "poll_times", tuning->poll_times,
        "latency_ns", traffic->load.latency_us * 1e3, "rate_bps",
        traffic->load.megabytes_per_s * 8e6, "backlog", traffic->load.backlog, "window_bytes",
        bytes_of(traffic->scheduler.window_pages));
}

/* Adds the keys "cgroup" and "cgroup_problem" to the description of an application. */
static json_t *add_cgroup(json_t *description, struct swap_export *swap,
                          const struct application *application)
{
    const char *cgroup = NULL;
    struct reason problem = {0};

    for (uint32_t i = 0; i < swap->app_table.count; i++) {
        if (swap->by_label[1 + i] == application && *swap->app_table.cgroups[i]) {
            cgroup = swap->app_table.cgroups[i];
            problem = swap->settings.charges_by_cgroup
                          ? attribution_problem(&swap->attribution, i)
                          : (struct reason){"the export was started without --charge-by cgroup"};
        }
    }
    json_object_update_new(description,
                           json_pack("{s:s?, s:s?}", "cgroup", cgroup, "cgroup_problem",
                                     *problem.text ? problem.text : NULL));
    return description;
}

static json_t *describe_applications(const struct swap_export *copy, struct swap_export *swap)
{
    json_t *applications = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(copy->applications); i++) {
        const struct application *each = &copy->applications[i];

        if (i >= copy->settings.partition_count && !*each->config.name)
            continue;

        json_t *cores = json_array();
        for (int core = 0; core < SWAP_CORES; core++) {
            if (copy->owners[core] == &swap->applications[i])
                json_array_append_new(cores, json_integer(core));
        }

        json_t *description =
            json_pack("{s:s, s:i, s:b, s:o, s:I, s:I, s:I, s:I}", "name", each->config.name,
                      "weight", each->config.weight, "latency_critical", each->config.is_critical,
                      "cores", cores, "demand_bytes", bytes_of(each->pages[KIND_DEMAND]),
                      "store_bytes", bytes_of(each->pages[KIND_STORE]), "prefetch_bytes",
                      bytes_of(each->pages[KIND_PREFETCH]), "prefetch_hit_bytes",
                      bytes_of(each->prefetch_hits));
        json_array_append_new(applications, add_cgroup(description, swap, &swap->applications[i]));
    }
    return applications;
}

/* Only the fields that the store's lock protects are consistent in the copy. Read no others. */
json_t *export_describe(struct swap_export *swap)
{
    struct swap_export *copy = malloc(sizeof(*copy));
    struct page_counts counts = store_count_pages(&swap->store);

    if (!copy)
        return NULL;
    pthread_mutex_lock(&swap->store.lock);
    memcpy(copy, swap, sizeof(*copy));
    pthread_mutex_unlock(&swap->store.lock);

    const struct store *store = &copy->store;
    json_t *status = json_pack(
        "{s:i, s:b, s:s, s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "pid",
        getpid(), "for_swap", copy->settings.is_for_swap, "charge_by",
        copy->settings.charges_by_cgroup ? "cgroup" : "core", "replicas", copy->settings.replicas,
        "chunk_bytes", bytes_of(store->chunk_pages), "stored_bytes", bytes_of(counts.present),
        "degraded_bytes", bytes_of(counts.degraded), "unreachable_bytes",
        bytes_of(counts.unreachable), "lost_bytes", bytes_of(counts.lost), "rebuilt_bytes",
        bytes_of(store->repair_application.pages[KIND_STORE]), "bad_checksums",
        (json_int_t)store->bad_copies, "failed_requests", (json_int_t)store->failed_requests,
        "exports", describe_exports(copy), "servers", describe_servers(store), "scheduler",
        describe_scheduler(&store->traffic), "applications", describe_applications(copy, swap));
    json_object_update_new(
        status, json_pack("{s:i, s:I, s:i, s:b}", "supervisor_pid", copy->settings.supervisor,
                          "restarts", (json_int_t)store->state->header->starts - 1, "state_id",
                          store->state->id, "can_reconnect", nbd_device_is_permitted()));
    free(copy);
    return status;
}
