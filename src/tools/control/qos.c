/* `fairverbs qos`: shows and sets a port's traffic classes, with mlnx_qos's options and output. */
#include "tools/control/qos.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config/options.h"
#include "ipc/client.h"
#include "params/qos.h"
#include "sysfs/devices.h"
#include "tools/common/json_output.h"
#include "tools/control/commands.h"

#define DSCPS_PER_LINE 8

const char *const adapter_keys[ADAPTER_SETTING_COUNT] = {
#define X(name, letter, key, argument) key,
    ADAPTER_SETTINGS(X)
#undef X
};

static int set_for_adapter(struct qos_options *options, enum adapter_setting setting,
                           const char *text, struct reason *reason)
{
    if (setting == ADAPTER_PFC && fnmatch("[01],[01],[01],[01],[01],[01],[01],[01]", text, 0))
        return reason_set(reason, -EINVAL,
                          "give 0 or 1 for each of the 8 priorities, with commas between");
    if (!*text || text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789,")])
        return reason_set(reason, -EINVAL,
                          "give what mlnx_qos takes: words and numbers, with commas between");
    options->for_adapter[setting] = text;
    return 0;
}

#define X(name, ...)                                                              \
    static int set_##name(void *options, const char *text, struct reason *reason) \
    {                                                                             \
        return set_for_adapter(options, ADAPTER_##name, text, reason);            \
    }
ADAPTER_SETTINGS(X)
#undef X

#define X(name, key)                                                                            \
    static int set_##name(void *options, const char *text, struct reason *reason)               \
    {                                                                                           \
        return qos_edit_parse(&((struct qos_options *)options)->request.edit, QOS_##name, text, \
                              reason);                                                          \
    }
QOS_SETTINGS(X)
#undef X

static int set_device(void *options, const char *text, struct reason *reason)
{
    return device_name_parse(text, ((struct qos_options *)options)->device, reason);
}

OPTION_FLAG(set_reset, struct qos_options, request.resets)
OPTION_FLAG(set_all, struct qos_options, shows_all_classes)
OPTION_FLAG(set_json, struct qos_options, as_json)

#define ADAPTER_OPTION(name, letter, key, argument) \
    {letter key, argument, "for a real adapter only", set_##name},

static const struct command_spec command = {
    .name = "fairverbs qos",
    .summary =
        "Sets a software device's traffic classes, and shows them. For a real adapter it prints\n"
        "the mlnx_qos and dcb lines that do the same. Each LIST has 8 items.",
    .example = "fairverbs qos --trust dscp --prio_tc 0,1,2,3,4,5,6,7 --ratelimit 0,0,0,0,4,0,0,0",
    .options =
        (const struct option_spec[]){
            {"device", "NAME", "the device (default: the daemon's first)", set_device},
            {"i,interface", "NAME", "the same, or a real adapter's network interface", set_device},
            {"trust", "pcp|dscp", "take a priority from the service level, or from the DSCP",
             set_TRUST},
            {"dscp2prio", "set,D,P", "give DSCP D priority P; also del,D,P and flush",
             set_DSCP2PRIO},
            {"p,prio_tc", "LIST", "the class of each priority", set_PRIO_TC},
            {"s,tsa", "LIST", "how each class is served: strict, ets or vendor", set_TSA},
            {"t,tcbw", "LIST", "each ets class's share, in percent", set_TCBW},
            {"r,ratelimit", "LIST", "each class's maximum in Gb/s, or 0 for none", set_RATELIMIT},
            {"reset", NULL, "go back to the configuration file's classes", set_reset},
            {"a,all", NULL, "show the classes that have no priority too", set_all},
            {"json", NULL, "print JSON", set_json},
            ADAPTER_SETTINGS(ADAPTER_OPTION){0},
        },
};

/* Prints the DSCPs of one priority as mlnx_qos does: highest first, in rows. */
static void print_dscps(const struct qos *qos, uint32_t priority)
{
    uint32_t count = 0;

    for (uint32_t dscp = DSCP_COUNT; dscp-- > 0;) {
        if (qos->priority_of_dscp[dscp] != priority)
            continue;
        if (count++ % DSCPS_PER_LINE == 0)
            printf("%s\tprio:%u dscp:", count > 1 ? "\n" : "", priority);
        printf("%02u,", dscp);
    }
    if (count)
        putchar('\n');
}

static void print_class(const struct qos *qos, uint32_t class)
{
    uint64_t rate_bps = qos->max_rates_bps[class];

    printf("tc: %u ratelimit: ", class);
    if (rate_bps)
        printf(rate_bps % 100000000 ? "%g Gbps" : "%.1f Gbps", (double)rate_bps / 1e9);
    else
        printf("unlimited");
    printf(", tsa: %s", qos_algorithm_names[qos->algorithms[class]]);
    if (qos->algorithms[class] == TSA_ETS)
        printf(", bw: %u%%", qos->percentages[class]);
    putchar('\n');
    for (uint32_t priority = 0; priority < QOS_PRIORITIES; priority++) {
        if (qos->class_of_priority[priority] == class)
            printf("\t priority:  %u\n", priority);
    }
}

static void print_text(const struct qos *qos, bool shows_all_classes)
{
    printf("DCBX mode: OS controlled\nPriority trust state: %s\n", qos_trust_names[qos->trust]);
    if (qos->trust == TRUST_DSCP)
        printf("dscp2prio mapping:\n");
    for (uint32_t priority = 0; qos->trust == TRUST_DSCP && priority < QOS_PRIORITIES; priority++)
        print_dscps(qos, priority);
    printf("default priority:\nCable len: 0\nPFC configuration:\n"
           "\tpriority    0   1   2   3   4   5   6   7\n"
           "\tenabled     0   0   0   0   0   0   0   0   \n");
    for (uint32_t class = 0; class < QOS_CLASSES; class ++) {
        if (shows_all_classes || memchr(qos->class_of_priority, (int)class, QOS_PRIORITIES))
            print_class(qos, class);
    }
}

static json_t *bytes_to_json(const uint8_t *bytes, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(bytes[i]));
    return array;
}

static int print_json(const struct qos *qos, const char *device)
{
    json_t *classes = json_array();

    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        json_int_t rate_bps = (json_int_t)qos->max_rates_bps[i];

        json_array_append_new(
            classes,
            json_pack("{s:s, s:o?, s:o?}", "tsa", qos_algorithm_names[qos->algorithms[i]],
                      "share_percent",
                      qos->algorithms[i] == TSA_ETS ? json_integer(qos->percentages[i]) : NULL,
                      "max_rate_bps", rate_bps ? json_integer(rate_bps) : NULL));
    }
    return json_output_print(json_pack(
        "{s:s, s:s, s:o, s:o, s:o}", "device", device, "trust", qos_trust_names[qos->trust],
        "priority_of_dscp", bytes_to_json(qos->priority_of_dscp, DSCP_COUNT), "class_of_priority",
        bytes_to_json(qos->class_of_priority, QOS_PRIORITIES), "classes", classes));
}

/*
 * Returns the device's index, or a negative errno. An empty name selects the first device, and is
 * filled in.
 */
static int find_software_device(int socket, char name[LIMIT_NAME_SIZE], struct reason *reason)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE};
    struct reply reply;
    int error;

    for (; !(error = client_ask(socket, &request, &reply, reason)); request.handle++) {
        if (!*name || strcmp(reply.device.name, name) == 0) {
            memcpy(name, reply.device.name, LIMIT_NAME_SIZE);
            return (int)request.handle;
        }
    }
    if (error == -ENODEV && !*name)
        return reason_set(reason, error,
                          "the daemon has no software device; name a real one with --device");
    return error == -ENODEV
               ? reason_set(reason, error, "there is no device or network interface '%s'", name)
               : error;
}

static int run_on_software_device(int socket, uint32_t index, const struct qos_options *options,
                                  struct reason *reason)
{
    struct request request = {.type = REQUEST_QOS, .handle = index, .qos = options->request};
    struct reply reply;

    for (enum adapter_setting each = 0; each < ADAPTER_SETTING_COUNT; each++) {
        const char *text = options->for_adapter[each];

        if (text && (each != ADAPTER_PFC || strchr(text, '1')))
            return reason_set(reason, -EOPNOTSUPP,
                              "--%s is for a real adapter, and %s is a software device",
                              adapter_keys[each], options->device);
    }

    int error = client_ask(socket, &request, &reply, reason);
    if (error)
        return error;
    if (options->as_json)
        return print_json(&reply.qos, options->device);
    print_text(&reply.qos, options->shows_all_classes);
    return 0;
}

/*
 * Finds the network interface of a real device, or accepts an interface's own name. The result is
 * printed in command lines, so it must be a name that needs no quoting.
 */
static bool find_interface(const char *name, char interface[LIMIT_NAME_SIZE])
{
    char path[PATH_MAX], line[LIMIT_NAME_SIZE] = "";
    struct reason ignored;

    snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/gid_attrs/ndevs/0", name);

    FILE *file = fopen(path, "re");
    if (!file)
        return if_nametoindex(name) && device_name_parse(name, interface, &ignored) == 0;
    if (fgets(line, sizeof(line), file))
        line[strcspn(line, "\n")] = '\0';
    fclose(file);
    return device_name_parse(line, interface, &ignored) == 0;
}

static int run_on_adapter(const struct qos_options *options, const char *interface,
                          struct reason *reason)
{
    if (options->request.resets || options->as_json)
        return reason_set(reason, -EOPNOTSUPP, "--%s is for a software device",
                          options->as_json ? "json" : "reset");
    qos_print_adapter_lines(options, interface);
    return 0;
}

int command_qos(int argc, char **argv)
{
    struct qos_options options = {0};
    struct reason reason = {0};
    char interface[LIMIT_NAME_SIZE];
    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    int socket = client_connect(&reason);
    int error = socket < 0 ? socket : find_software_device(socket, options.device, &reason);
    if (error >= 0)
        error = run_on_software_device(socket, error, &options, &reason);
    else if (*options.device && find_interface(options.device, interface))
        error = run_on_adapter(&options, interface, &reason);
    if (error && *reason.text)
        log_line("%s", reason.text);
    if (socket >= 0)
        close(socket);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
