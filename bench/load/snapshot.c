#include "bench/load/snapshot.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/os/ethtool.h"
#include "base/os/self.h"
#include "sysfs/devices.h"

static bool find_counter(const struct ethtool_counters *counters, const char *key,
                         const char *ending, uint64_t *value)
{
    char name[2 * ETHTOOL_NAME_SIZE];

    snprintf(name, sizeof(name), "%s_%s", key, ending);
    return ethtool_find(counters, name, value);
}

void snapshot_take(struct snapshot *snapshot, const struct load *load, const char *monitor_key)
{
    const struct worker_status *status = load_first_status(load);
    struct ethtool_counters counters = {0};

    *snapshot = (struct snapshot){.cores = self_count_cores(), .is_software = status->is_software};
    memcpy(snapshot->device, status->device, sizeof(snapshot->device));
    snapshot->has_counters =
        monitor_key && ethtool_read(status->interface, &counters) == 0 &&
        find_counter(&counters, monitor_key, "bytes", &snapshot->counted_bytes) &&
        find_counter(&counters, monitor_key, "packets", &snapshot->counted_packets);
    free(counters.all);
    load_read(load, &snapshot->stats);
}

#define FORMAT "{s:I, s:I, s:s, s:b, s:b, s:I, s:I, s:o}"

void snapshot_print(const struct snapshot *snapshot)
{
    const struct load_stats *stats = &snapshot->stats;
    json_t *buckets = json_array();

    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (stats->latencies_ns.counts[i])
            json_array_append_new(buckets, json_pack("[I, I]", (json_int_t)histogram_value(i),
                                                     (json_int_t)stats->latencies_ns.counts[i]));
    }

    json_t *object = json_pack(
        FORMAT, "now_ns", (json_int_t)stats->now_ns, "cores", (json_int_t)snapshot->cores, "device",
        snapshot->device, "is_software", snapshot->is_software, "has_counters",
        snapshot->has_counters, "counted_bytes", (json_int_t)snapshot->counted_bytes,
        "counted_packets", (json_int_t)snapshot->counted_packets, "latencies_ns", buckets);
#define X(name) json_object_set_new(object, #name, json_integer((json_int_t)stats->name));
    LOAD_COUNTERS(X)
#undef X
    json_dumpf(object, stdout, JSON_COMPACT);
    json_decref(object);
    putchar('\n');
    fflush(stdout);
}

bool snapshot_parse(struct snapshot *snapshot, const char *line)
{
    json_t *object = json_loads(line, 0, NULL), *buckets = NULL, *bucket;
    struct load_stats *stats = &snapshot->stats;
    const char *device = "";
    int is_software = 0, has_counters = 0;
    size_t i;

    *snapshot = (struct snapshot){0};

    bool is_valid =
        json_unpack(object, FORMAT, "now_ns", &stats->now_ns, "cores", &snapshot->cores, "device",
                    &device, "is_software", &is_software, "has_counters", &has_counters,
                    "counted_bytes", &snapshot->counted_bytes, "counted_packets",
                    &snapshot->counted_packets, "latencies_ns", &buckets) == 0;
    device_name_parse(device, snapshot->device, &(struct reason){0});
    snapshot->is_software = is_software;
    snapshot->has_counters = has_counters;
#define X(name) stats->name = json_integer_value(json_object_get(object, #name));
    LOAD_COUNTERS(X)
#undef X
    json_array_foreach (buckets, i, bucket)
        stats->latencies_ns
            .counts[histogram_bucket(json_integer_value(json_array_get(bucket, 0)))] +=
            json_integer_value(json_array_get(bucket, 1));
    json_decref(object);
    return is_valid;
}

struct reason snapshot_describe_device(const struct snapshot *snapshot)
{
    struct reason text;

    reason_set(&text, 0, "%s%s", *snapshot->device ? snapshot->device : "none",
               snapshot->is_software ? " (software)" : "");
    return text;
}
