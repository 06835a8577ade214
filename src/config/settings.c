#include "config/settings.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <strings.h>

#include "abi/perf_variables.h"
#include "base/clock.h"
#include "base/units.h"

static int add_device(void *target, const char *text, struct reason *reason)
{
    struct settings *settings = target;
    struct device_settings device;

    if (device_settings_parse(&device, text, reason))
        return -EINVAL;
    for (uint32_t i = 0; i < settings->device_count; i++) {
        if (strcmp(settings->devices[i].name, device.name) == 0)
            return reason_set(reason, -EINVAL, "name each device once");
    }
    if (settings->device_count == LIMIT_DEVICES)
        return reason_set(reason, -EINVAL, "name at most %d devices", LIMIT_DEVICES);
    settings->devices[settings->device_count++] = device;
    return 0;
}

static int set_isolation(void *target, const char *text, struct reason *reason)
{
    return device_parse_isolation(text, &((struct settings *)target)->isolation, reason);
}

static int set_link_rate(void *target, const char *text, struct reason *reason)
{
    return device_parse_link_rate(text, &((struct settings *)target)->link_rate_bps, reason);
}

static int set_address(void *target, const char *text, struct reason *reason)
{
    struct udp_address *address = &((struct settings *)target)->address;

    if (address->port)
        return reason_set(reason, -EINVAL,
                          "give it once; for another address, add --device NAME,address=IP");
    return udp_address_parse(text, address, reason);
}

static int add_peers(void *target, const char *text, struct reason *reason)
{
    return peer_list_add(&((struct settings *)target)->peers, text, reason);
}

static struct governor_settings *governor_of(void *settings)
{
    return &((struct settings *)settings)->governor;
}

static int set_chunk_size(void *target, const char *text, struct reason *reason)
{
    return limit_parse_chunk_size(text, &governor_of(target)->chunk_bytes, reason);
}

static int set_bytes_per_wait(void *target, const char *text, struct reason *reason)
{
    return limit_parse_bytes_per_wait(text, &governor_of(target)->bytes_per_wait, reason);
}

static int set_nic_rate(void *target, const char *text, struct reason *reason)
{
    return limit_parse_rate(text, &governor_of(target)->nic_rate_bps, reason);
}

static int set_nic_qp_rate(void *target, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 1, LIMIT_QP_MESSAGES_PER_S,
                          &governor_of(target)->nic_qp_messages_per_s))
        return reason_set(reason, -EINVAL, "give a whole number of messages a second, from 1 to %d",
                          LIMIT_QP_MESSAGES_PER_S);
    return 0;
}

static int set_nic_qps(void *target, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 1, LIMIT_QPS, &governor_of(target)->nic_qps))
        return reason_set(reason, -EINVAL, "give a whole number from 1 to %d", LIMIT_QPS);
    return 0;
}

static int set_engine_cpu(void *target, const char *text, struct reason *reason)
{
    struct settings *settings = target;
    cpu_set_t allowed;
    uint64_t cpu;

    if (strcasecmp(text, "auto") == 0) {
        settings->engine_cpu = ENGINE_CPU_AUTO;
    } else if (strcasecmp(text, "none") == 0) {
        settings->engine_cpu = ENGINE_CPU_NONE;
    } else {
        if (units_parse_count(text, 0, CPU_SETSIZE - 1, &cpu) ||
            sched_getaffinity(0, sizeof(allowed), &allowed) || !CPU_ISSET(cpu, &allowed))
            return reason_set(reason, -EINVAL,
                              "give auto, none, or the number of a core that this process may use");
        settings->engine_cpu = (int)cpu;
    }
    return 0;
}

static int set_idle_exit(void *target, const char *text, struct reason *reason)
{
    struct settings *settings = target;
    uint64_t seconds;

    if (units_parse_count(text, 1, 86400, &seconds))
        return reason_set(reason, -EINVAL, "give a whole number of seconds from 1 to 86400");
    settings->idle_exit_ns = seconds * SECOND;
    return 0;
}

static int set_print_version(void *target, const char *text, struct reason *reason)
{
    struct settings *settings = target;

    (void)text, (void)reason;
    settings->print_version = true;
    return 0;
}

static const struct command_spec command = {
    .name = "fairverbsd",
    .summary =
        "Shares RDMA devices fairly among their tenants: real ones, and its own in software.\n"
        "It stays in the foreground. $FAIRVERBS_DIR is the folder of its socket.",
    .example = "fairverbsd --link-rate 40Gbit --device fv0 --device mlx5_1,mtu=1024,max-qp=64",
    .options =
        (const struct option_spec[]){
            {"device", "NAME",
             "serve this device; may be repeated, and take ,KEY=VALUE (default: fv0)", add_device},
            {"isolation", "MODE", "auto, engine, preempt, window or off (default: auto)",
             set_isolation},
            {"link-rate", "RATE", "the speed of each port (default: as fast as memory)",
             set_link_rate},
            {"address", "IP[:PORT]",
             "talk RoCEv2 to other hosts from here (default: this host only)", set_address},
            {"peers", "LIST", "talk only to these addresses and subnets (default: any)", add_peers},
            {"chunk-size", "SIZE", "what the gate cuts large messages to (default: chosen)",
             set_chunk_size},
            {"bytes-per-wait", "SIZE", "preempt: payload for each WAIT, or none (default: chosen)",
             set_bytes_per_wait},
            {"nic-rate", "RATE", "the bandwidth of a port (default: measured)", set_nic_rate},
            {"nic-qp-rate", "N", "the small messages a second of one QP (default: measured)",
             set_nic_qp_rate},
            {"nic-qps", "N", "the QPs that reach a port's top message rate (default: chosen)",
             set_nic_qps},
            {"engine-cpu", "CORE", "keep this core for the engine: a number, none or auto",
             set_engine_cpu},
            {"idle-exit", "SECONDS", "leave after so long with no client (default: stay)",
             set_idle_exit},
            {"version", NULL, "print the version", set_print_version},
            {0},
        },
};

static int add_perf_variables(struct settings *settings, struct reason *reason)
{
    struct governor_settings *governor = &settings->governor;
    struct perf_variables perf;

    if (perf_variables_read(&perf, reason))
        return -EINVAL;
    if (perf.enable && settings->isolation == ISOLATION_AUTO)
        settings->isolation = ISOLATION_PREEMPT;
    if (!governor->nic_rate_bps)
        governor->nic_rate_bps = perf.nic_rate_bps;
    if (!governor->nic_qp_messages_per_s)
        governor->nic_qp_messages_per_s = perf.nic_qp_messages_per_s;
    if (!governor->nic_qps)
        governor->nic_qps = perf.nic_qps;
    return 0;
}

enum options_outcome settings_parse(struct settings *settings, int argc, char **argv)
{
    struct reason reason;

    *settings = (struct settings){.isolation = ISOLATION_AUTO, .engine_cpu = ENGINE_CPU_AUTO};

    enum options_outcome outcome = options_parse(&command, argc, argv, settings, NULL);
    if (settings->device_count == 0)
        add_device(settings, "fv0", &reason);
    if (outcome == OPTIONS_PARSED && add_perf_variables(settings, &reason)) {
        log_line("%s", reason.text);
        return OPTIONS_REFUSED;
    }
    for (uint32_t i = 0; i < settings->device_count; i++) {
        struct device_settings *device = &settings->devices[i];

        if (device->isolation == ISOLATION_COUNT)
            device->isolation = settings->isolation;
        if (!device->link_rate_bps)
            device->link_rate_bps = settings->link_rate_bps;
        if (!device->address.port)
            device->address = settings->address;
    }
    return outcome;
}
