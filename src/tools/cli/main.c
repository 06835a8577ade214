/* `fairverbs`: finds the command and hands over to it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/self.h"
#include "config/options.h"
#include "tools/common/subcommand.h"
#include "tools/control/commands.h"
#include "tools/counters/counters.h"
#include "tools/doctor/doctor.h"
#include "tools/helper/commands.h"
#include "tools/run/commands.h"
#include "tools/swap/commands.h"
#include "tools/top/top.h"

/* The helper gets this program's whole command line, which starts one word before `argv`. */
static int execute_benchmarks(int argc, char **argv)
{
    char helper[PATH_MAX];
    struct reason reason;

    (void)argc;
    if (self_find("fairverbs-bench", helper, &reason) == 0) {
        execv(helper, argv - 1);
        reason_set(&reason, -errno, "cannot run %.250s: %s", helper, strerror(errno));
    }
    log_line("%s", reason.text);
    return EXIT_FAILURE;
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "run a verbs program as a tenant"},
    {"env", command_env, "print the variables that enrol a shell, job, unit or container"},
    {"top", command_top, "watch who uses each port, and who waits"},
    {"status", command_status, "show the ports, their tenants and their rates"},
    {"counters", command_counters, "show a port's raw counters, and its likely bottleneck"},
    {"doctor", command_doctor, "check this host, and say how to mend it"},
    {"tenant", command_tenant, "list your tenants, or set their weights and rates"},
    {"account", command_account, "list accounts, or set their shares, rates and quotas"},
    {"qos", command_qos, "show or set a port's traffic classes"},
    {"net", command_net, "apply, show and trace virtual networks"},
    {"fault", command_fault, "make one of your tenants meet an error"},
    {"capture", command_capture, "write your tenants' packets to a pcap file"},
    {"swap", command_swap, "use other hosts' memory as swap, or offer this one's"},
    {"secret", command_secret, "create the site secret, and print its path"},
    {"demo", execute_benchmarks, "measure two programs with isolation off and on"},
    {"bench", execute_benchmarks, "run benchmarks against their targets"},
};

static void print_help(void)
{
    printf("Usage: fairverbs COMMAND [OPTION]...\n\n"
           "Isolates RDMA programs that share a device.\n\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].summary);
    printf("\n'fairverbs COMMAND --help' describes a command, and --version prints the version.\n"
           "\nExample:\n  fairverbs run --tenant backup -- ibv_devinfo\n");
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        log_line("a command is missing; see 'fairverbs --help'");
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help();
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("fairverbs %s\n", FAIRVERBS_VERSION);
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    log_line("unknown command '%s'; see 'fairverbs --help'", argv[1]);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    return subcommand_finish(dispatch(argc, argv));
}
