/* fairverbs-kubernetes, the node agent. docs/reference/kubernetes.md describes it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "config/options.h"
#include "sysfs/real_port.h"
#include "tools/common/interrupt.h"
#include "tools/kubernetes/plugin.h"

#define DEFAULT_UNIT_BPS UINT64_C(1000000000)
#define REFRESH_NS SECOND
#define SERVE_MS 250

OPTION_TEXT(set_node, struct agent_settings, node)
OPTION_TEXT(set_kubelet_folder, struct agent_settings, kubelet_folder)
OPTION_TEXT(set_libraries, struct agent_settings, libraries)
OPTION_TEXT(set_sysfs, struct agent_settings, sysfs)

static int set_unit(void *settings, const char *text, struct reason *reason)
{
    if (units_parse_rate(text, &((struct agent_settings *)settings)->unit_bps))
        return units_refuse_rate(text, "a rate such as 1Gbit or 100Mbit", reason);
    return 0;
}

static const struct command_spec command = {
    .name = "fairverbs-kubernetes",
    .summary = "Offers the node's RDMA bandwidth to the kubelet, as the resource " RESOURCE_NAME
               ".\nIt runs in a pod, beside fairverbsd.",
    .example = "fairverbs-kubernetes --node worker-1 --unit 10Gbit",
    .options =
        (const struct option_spec[]){
            {"node", "NAME", "this node's name in the cluster", set_node},
            {"unit", "RATE", "the bandwidth of one unit (default: 1Gbit)", set_unit},
            {"kubelet-dir", "PATH", "the kubelet's folder (default: /var/lib/kubelet)",
             set_kubelet_folder},
            {"libraries", "PATH", "the host's copy of lib/fairverbs (default: /usr/lib/fairverbs)",
             set_libraries},
            {"sysfs", "PATH", "the host's sysfs, with its cgroups (default: /sys)", set_sysfs},
            {0},
        },
};

static void refresh(struct plugin *plugin)
{
    struct shares *shares = &plugin->shares;
    struct reason reason;

    if (shares_refresh(shares, &reason))
        log_line("%s", reason.text);
    else if (shares->capacity_bps < shares->settings->unit_bps)
        log_line("the daemon can guarantee %s, which is less than a unit; bring a port up, or "
                 "lower --unit",
                 units_format_si((double)shares->capacity_bps, "b/s").text);
    plugin_advertise(plugin);
}

static int serve(struct plugin *plugin)
{
    char path[PATH_MAX];
    struct reason reason;

    snprintf(path, sizeof(path), "%s/plugins_registry/fairverbs.sock",
             plugin->shares.settings->kubelet_folder);

    struct server *server = server_start(path, plugin_methods, plugin, &reason);
    if (!server) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    for (uint64_t refreshed_ns = clock_now_ns(); interrupt_sleep(0) == 0;) {
        server_serve(server, SERVE_MS);
        if (clock_now_ns() - refreshed_ns >= REFRESH_NS) {
            refresh(plugin);
            refreshed_ns = clock_now_ns();
        }
    }
    plugin_stop(plugin);
    server_stop(server);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct agent_settings settings = {.unit_bps = DEFAULT_UNIT_BPS,
                                      .kubelet_folder = "/var/lib/kubelet",
                                      .libraries = "/usr/lib/fairverbs",
                                      .sysfs = REAL_SYSFS};
    struct plugin plugin = {.shares = {.settings = &settings, .socket = -1}};

    log_set_name(command.name);

    enum options_outcome outcome = options_parse(&command, argc, argv, &settings, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (!settings.node) {
        log_line("give --node; see '%s --help'", command.name);
        return EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    interrupt_catch();
    /* An agent that offered no units at first would make the kubelet fail the pods it admits. */
    for (refresh(&plugin); !plugin.unit_count; refresh(&plugin)) {
        if (interrupt_sleep(REFRESH_NS))
            return EXIT_SUCCESS;
    }
    return serve(&plugin);
}
