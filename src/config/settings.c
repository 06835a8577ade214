#include "config/settings.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "abi/cm_protocol.h"
#include "base/clock.h"
#include "base/units.h"
#include "config/file.h"
#include "params/network.h"
#include "params/perf_variables.h"
#include "params/tenant_limits.h"
#include "sysfs/devices.h"
#include "sysfs/real_port.h"

#define LONGEST_DEVICE_TEXT 1000
/* The index of the first option that the file may set. Earlier options are only flags. */
#define FIRST_FILE_OPTION 4

struct device_settings *settings_get_device(struct settings *settings, const char *name,
                                            struct reason *reason)
{
    struct device_settings *device = settings->devices;

    for (; device < settings->devices + settings->device_count; device++) {
        if (strcmp(device->name, name) == 0)
            return device;
    }
    if (settings->device_count == LIMIT_DEVICES) {
        reason_set(reason, -EINVAL, "name at most %d devices", LIMIT_DEVICES);
        return NULL;
    }
    if (device_settings_init(device, name, reason))
        return NULL;
    settings->device_count++;
    return device;
}

static int add_device(void *target, const char *text, struct reason *reason)
{
    char copy[LONGEST_DEVICE_TEXT + 1], *rest = copy;

    if (snprintf(copy, sizeof(copy), "%s", text) > LONGEST_DEVICE_TEXT)
        return reason_set(reason, -EINVAL, "give at most %d characters", LONGEST_DEVICE_TEXT);

    struct device_settings *device = settings_get_device(target, strsep(&rest, ","), reason);
    if (!device)
        return -EINVAL;
    if (device->has_flag)
        return reason_set(reason, -EINVAL, "name each device once");
    device->has_flag = true;
    while (rest) {
        char *value = strsep(&rest, ",");
        const char *key = strsep(&value, "=");

        if (device_settings_set(device, key, value ? value : "", reason))
            return -EINVAL;
    }
    return 0;
}

static int set_file(void *target, const char *text, struct reason *reason)
{
    ((struct settings *)target)->file_path = text;
    return *text ? 0 : reason_set(reason, -EINVAL, "give a file's name");
}

OPTION_FLAG(set_only_checks, struct settings, only_checks)

static int set_state(void *target, const char *text, struct reason *reason)
{
    struct settings *settings = target;

    if (!*text || snprintf(settings->state_path, PATH_MAX, "%s", text) >= PATH_MAX)
        return reason_set(reason, -EINVAL, "give a file's name");
    return 0;
}

static int set_secret_file(void *target, const char *text, struct reason *reason)
{
    return cluster_set_path(((struct settings *)target)->secret_path, text, reason);
}

static int set_operators_from(void *target, const char *text, struct reason *reason)
{
    return operator_origins_parse(&((struct settings *)target)->operators_from, text, reason);
}

static int set_isolation(void *target, const char *text, struct reason *reason)
{
    return device_parse_isolation(text, &((struct settings *)target)->isolation, reason);
}

#define TIMING_OPTION(function, key)                                                              \
    static int function(void *target, const char *text, struct reason *reason)                    \
    {                                                                                             \
        return port_timing_set(&((struct settings *)target)->timing_settings, key, text, reason); \
    }

// clang-format off
TIMING_OPTION(set_profile, "profile")
TIMING_OPTION(set_link_rate, "link-rate")
TIMING_OPTION(set_link_message_rate, "link-message-rate")
TIMING_OPTION(set_qp_message_rate, "qp-message-rate")
TIMING_OPTION(set_link_delay, "link-delay")
TIMING_OPTION(set_qp_cache, "qp-cache")
// clang-format on

static int set_address(void *target, const char *text, struct reason *reason)
{
    struct udp_address *address = &((struct settings *)target)->address;

    if (address->port)
        return reason_set(reason, -EINVAL,
                          "give it once; for another address, add --device NAME,address=IP");
    return udp_address_parse(text, address, reason);
}

static int set_metrics(void *target, const char *text, struct reason *reason)
{
    return listening_address_parse(text, &((struct settings *)target)->metrics, reason);
}

static int add_peers(void *target, const char *text, struct reason *reason)
{
    return peer_list_add(&((struct settings *)target)->peers, text, reason);
}

static struct cluster_settings *cluster_of(void *settings)
{
    return &((struct settings *)settings)->cluster;
}

static int set_etcd(void *target, const char *text, struct reason *reason)
{
    return cluster_set_members(cluster_of(target), text, reason);
}

static int set_etcd_prefix(void *target, const char *text, struct reason *reason)
{
    return cluster_set_prefix(cluster_of(target), text, reason);
}

static int set_etcd_ca(void *target, const char *text, struct reason *reason)
{
    return cluster_set_path(cluster_of(target)->authority_path, text, reason);
}

static int set_etcd_cert(void *target, const char *text, struct reason *reason)
{
    return cluster_set_path(cluster_of(target)->certificate_path, text, reason);
}

static int set_etcd_key(void *target, const char *text, struct reason *reason)
{
    return cluster_set_path(cluster_of(target)->key_path, text, reason);
}

static int set_etcd_credentials(void *target, const char *text, struct reason *reason)
{
    return cluster_set_path(cluster_of(target)->credentials_path, text, reason);
}

static struct governor_settings *governor_of(void *settings)
{
    return &((struct settings *)settings)->governor;
}

static int set_latency_target(void *target, const char *text, struct reason *reason)
{
    uint64_t *target_ns = &governor_of(target)->latency_target_ns;

    if (strcasecmp(text, "none") == 0)
        *target_ns = 0;
    else if (units_parse_time(text, MICROSECOND, SECOND, target_ns))
        return reason_set(reason, -EINVAL, "give a time from 1us to 1s, such as 20us, or none");
    return 0;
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
    if (units_parse_frequency(text, 1, LIMIT_QP_MESSAGES_PER_S,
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

static int set_for_swap(void *target, const char *text, struct reason *reason)
{
    struct settings *settings = target;

    settings->is_for_swap = strcasecmp(text, "yes") == 0;
    if (!settings->is_for_swap && strcasecmp(text, "no") != 0)
        return reason_set(reason, -EINVAL, "give yes or no");
    return 0;
}

static int set_idle_exit(void *target, const char *text, struct reason *reason)
{
    return options_parse_seconds(text, 86400, &((struct settings *)target)->idle_exit_ns, reason);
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
        "By default it has the software device fv0 only if the host has no real one.\n"
        "It stays in the foreground. $FAIRVERBS_DIR is the folder of its socket.",
    .example = "fairverbsd --link-rate 40Gbit --device fv0 --device mlx5_1,mtu=1024,max-qp=64",
    .options =
        (const struct option_spec[]){
            {"config", "FILE",
             "read these settings and the accounts' from here, and again on SIGHUP", set_file},
            {"check", NULL, "only say whether the settings are good", set_only_checks},
            {"version", NULL, "print the version", set_print_version},
            {"device", "NAME", "a software device, or none; may be repeated, and take ,KEY=VALUE",
             add_device},
            {"isolation", "MODE", "auto, engine, preempt, window or off (default: auto)",
             set_isolation},
            {"latency-target", "TIME", "the median to keep for latency tenants (default: none)",
             set_latency_target},
            {"link-rate", "RATE", "the speed of each port (default: as fast as memory)",
             set_link_rate},
            {"profile", "NAME[/N]", "model each port on this NIC, slowed N times: connectx6",
             set_profile},
            {"link-message-rate", "N", "model a port's most requests a second (default: off)",
             set_link_message_rate},
            {"qp-message-rate", "N", "model one QP's most requests a second (default: off)",
             set_qp_message_rate},
            {"link-delay", "TIME", "model this delay each way (default: off)", set_link_delay},
            {"qp-cache", "N", "model a cache of this many QPs (default: off)", set_qp_cache},
            {"address", "IP[:PORT]",
             "talk RoCEv2 to other hosts from here (default: this host only)", set_address},
            {"peers", "LIST", "talk only to these addresses and subnets (default: any)", add_peers},
            {"secret-file", "FILE", "authenticate tunnels with this (default: the site secret)",
             set_secret_file},
            {"operators-from", "LIST",
             "root is an operator in these too: host, or containers' cgroups", set_operators_from},
            {"metrics", "IP:PORT", "serve Prometheus metrics and /healthz here (default: nowhere)",
             set_metrics},
            {"etcd", "URLS", "follow the cluster's intent at these members (default: none)",
             set_etcd},
            {"etcd-ca", "FILE", "trust this authority for etcd (default: the system's)",
             set_etcd_ca},
            {"etcd-cert", "FILE", "show etcd this certificate", set_etcd_cert},
            {"etcd-key", "FILE", "the certificate's key", set_etcd_key},
            {"etcd-credentials", "FILE", "log in to etcd with the USER:PASSWORD in here",
             set_etcd_credentials},
            {"etcd-prefix", "TEXT",
             "the cluster's keys start so (default: " CLUSTER_DEFAULT_PREFIX ")", set_etcd_prefix},
            {"chunk-size", "SIZE", "what the gate cuts large messages to (default: chosen)",
             set_chunk_size},
            {"bytes-per-wait", "SIZE", "preempt: payload for each WAIT, or none (default: chosen)",
             set_bytes_per_wait},
            {"nic-rate", "RATE", "the bandwidth of a port (default: measured)", set_nic_rate},
            {"nic-qp-message-rate", "N",
             "the small messages a second of one QP (default: measured)", set_nic_qp_rate},
            {"nic-qps", "N", "the QPs that reach a port's top message rate (default: chosen)",
             set_nic_qps},
            {"engine-cpu", "CORE", "keep this core for the engine: a number, none or auto",
             set_engine_cpu},
            {"for-swap", "yes|no",
             "lock memory, so that this host can swap through fv0 (default: no)", set_for_swap},
            {"state", "FILE", "where to keep what commands set (default: chosen)", set_state},
            {"idle-exit", "TIME", "leave after so long with no client (default: stay)",
             set_idle_exit},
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

void settings_init(struct settings *settings)
{
    *settings = (struct settings){.isolation = ISOLATION_AUTO,
                                  .cluster.prefix = CLUSTER_DEFAULT_PREFIX,
                                  .engine_cpu = ENGINE_CPU_AUTO};
}

int settings_set(struct settings *settings, const char *key, const char *value,
                 struct reason *reason)
{
    for (const struct option_spec *option = command.options + FIRST_FILE_OPTION; option->name;
         option++) {
        if (strcasecmp(key, option->name) == 0)
            return option->set(settings, value, reason);
    }
    return reason_set(reason, -EINVAL,
                      "the keys are those that 'fairverbsd --help' lists after --device");
}

/* Returns the name of a given setting that needs a software device, or NULL. */
static const char *find_software_setting(const struct settings *settings)
{
    if (settings->address.port)
        return "address";
    return settings->is_for_swap ? "for-swap" : port_timing_find_key(&settings->timing_settings);
}

static int choose_no_device(struct settings *settings, struct reason *reason)
{
    const char *setting = find_software_setting(settings);

    if (settings->device_count > 1)
        return reason_set(reason, -EINVAL,
                          "device " DEVICE_NO_NAME " goes with no other; remove it, or the others");
    if (setting || settings->devices[0].qos.given)
        return reason_set(reason, -EINVAL,
                          "%s is for a software device; remove it, or device " DEVICE_NO_NAME,
                          setting ? setting : "a traffic class");
    settings->device_count = 0;
    return 0;
}

/*
 * Libraries such as UCX use every device that is listed, so a host with a real device gets a
 * software device only on request. A private daemon gets that request through CM_DEVICE_VARIABLE.
 */
static int choose_devices(struct settings *settings, struct reason *reason)
{
    const char *for_cm = getenv(CM_DEVICE_VARIABLE);

    for (uint32_t i = 0; i < settings->device_count; i++) {
        if (strcasecmp(settings->devices[i].name, DEVICE_NO_NAME) == 0)
            return choose_no_device(settings, reason);
    }
    if (settings->device_count)
        return 0;
    settings->has_no_device_choice =
        !find_software_setting(settings) && !(for_cm && strcmp(for_cm, DEVICE_DEFAULT_NAME) == 0);
    if (!settings->has_no_device_choice || !real_devices_exist())
        settings_get_device(settings, DEVICE_DEFAULT_NAME, reason);
    return 0;
}

static void apply_device_defaults(struct settings *settings)
{
    for (uint32_t i = 0; i < settings->device_count; i++) {
        struct device_settings *device = &settings->devices[i];

        device->timing = port_timing_resolve(&device->timing_settings, &settings->timing_settings);
        if (!device->address.port)
            device->address = settings->address;
    }
}

enum isolation settings_isolation_of(const struct settings *settings,
                                     const struct device_settings *device)
{
    enum isolation chosen =
        device->isolation == ISOLATION_COUNT ? settings->isolation : device->isolation;

    return chosen == ISOLATION_AUTO ? ISOLATION_ENGINE : chosen;
}

uint64_t settings_slowest_port_bps(const struct settings *settings)
{
    uint64_t rate_bps = real_ports_slowest_bps();

    if (rate_bps && settings->governor.nic_rate_bps)
        rate_bps = settings->governor.nic_rate_bps;
    for (uint32_t i = 0; i < settings->device_count; i++)
        rate_bps = stricter(rate_bps, settings->devices[i].timing.link_rate_bps);
    return rate_bps;
}

/*
 * The flags have been parsed once, to find the file. Reading the file resets the settings, so the
 * flags are parsed again, and override the file.
 */
static enum options_outcome add_file(struct settings *settings, int argc, char **argv)
{
    bool has_address = settings->address.port, has_peers = settings->peers.count;
    struct reason reason;

    if (config_file_read(settings->file_path, settings, &reason)) {
        log_line("%s", reason.text);
        return OPTIONS_FAILED;
    }
    if (has_address)
        settings->address = (struct udp_address){0};
    if (has_peers)
        settings->peers.count = 0;
    return options_parse(&command, argc, argv, settings, NULL);
}

enum options_outcome settings_parse(struct settings *settings, int argc, char **argv)
{
    struct reason reason;

    settings_init(settings);

    enum options_outcome outcome = options_parse(&command, argc, argv, settings, NULL);
    if (outcome == OPTIONS_PARSED && settings->file_path)
        outcome = add_file(settings, argc, argv);
    if (outcome != OPTIONS_PARSED)
        return outcome;
    if (add_perf_variables(settings, &reason) ||
        cluster_settings_check(&settings->cluster, &reason) || choose_devices(settings, &reason))
        outcome = OPTIONS_REFUSED;
    apply_device_defaults(settings);
    settings->argc = argc;
    settings->argv = argv;
    if (outcome == OPTIONS_PARSED &&
        config_file_check_minimums(settings, settings_slowest_port_bps(settings), &reason))
        outcome = OPTIONS_FAILED;
    if (outcome != OPTIONS_PARSED)
        log_line("%s", reason.text);
    return outcome;
}

int settings_read_again(const struct settings *running, struct settings *loaded,
                        struct reason *reason)
{
    int error = config_file_read(running->file_path, loaded, reason);

    if (error)
        return error;
    /* A reload changes neither of these, and the flags would add to them. */
    loaded->address = (struct udp_address){0};
    loaded->peers.count = 0;
    if (options_parse(&command, running->argc, running->argv, loaded, NULL) != OPTIONS_PARSED)
        return reason_set(reason, -EINVAL, "%.200s does not go with the command line",
                          running->file_path);
    return add_perf_variables(loaded, reason);
}
