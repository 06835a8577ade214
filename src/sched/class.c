#include "sched/class.h"

#include <errno.h>
#include <strings.h>

#define SAMPLE_NS MILLISECOND
/*
 * From PeRF: the mean size from which a tenant is bulk, and the most requests per burst of a
 * latency tenant.
 */
#define BULK_SIZE_BYTES 1024
#define LATENCY_BURST 4
/*
 * On a device that is faster than the tenant, bursts stay short at any rate. So a tenant whose mean
 * gap between requests is under this is a rate tenant too.
 */
#define LATENCY_GAP_NS 250

static const char *const names[CLASS_COUNT] = {
    [CLASS_IDLE] = "idle",
    [CLASS_LATENCY] = "latency",
    [CLASS_RATE] = "rate",
    [CLASS_BULK] = "bulk",
};

static enum load_class classify(const struct classifier *sample, uint64_t span_ns)
{
    uint64_t bursts = sample->bursts ? sample->bursts : 1;

    if (sample->size_bytes >= sample->requests * BULK_SIZE_BYTES)
        return CLASS_BULK;
    if (sample->requests > bursts * LATENCY_BURST || sample->requests > span_ns / LATENCY_GAP_NS)
        return CLASS_RATE;
    return CLASS_LATENCY;
}

void classifier_observe(struct classifier *classifier, uint64_t requests, uint64_t size_bytes,
                        uint64_t bursts, uint64_t now_ns)
{
    if (requests == 0)
        return;
    classifier->requests += requests;
    classifier->size_bytes += size_bytes;
    classifier->bursts += bursts;
    classifier->last_request_ns = now_ns;

    /* After a pause the sample's time is long over, so the first request is classified at once. */
    uint64_t span_ns = now_ns - classifier->sample_start_ns;
    if (span_ns < SAMPLE_NS && classifier->observed != CLASS_IDLE)
        return;
    classifier->observed = classify(classifier, span_ns < SAMPLE_NS ? SAMPLE_NS : span_ns);
    classifier->sample_start_ns = now_ns;
    classifier->requests = classifier->size_bytes = classifier->bursts = 0;
}

const char *class_name(enum load_class class)
{
    return names[class];
}

int class_parse(const char *name, enum load_class *class)
{
    for (enum load_class candidate = CLASS_LATENCY; candidate < CLASS_COUNT; candidate++) {
        if (strcasecmp(name, names[candidate]) == 0) {
            *class = candidate;
            return 0;
        }
    }
    return -EINVAL;
}
