/*
 * The entry point of `fairverbs`.
 *
 * Every job starts through `fairverbs run`, and would pay for each library that this program links.
 * So the program holds only the commands that need nothing beyond libc and Jansson. For any other
 * command it executes a helper program from its own folder. The helper keeps the process id, the
 * arguments and the descriptors, so signals and the exit status need no forwarding.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/self.h"
#include "config/options.h"
#include "tools/common/subcommand.h"
#include "tools/control/commands.h"
#include "tools/run/commands.h"

#define TOOLS_HELPER "fairverbs-tools"
#define BENCH_HELPER "fairverbs-bench"

/* A command has either a function in this program or a helper. */
static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *helper;
    const char *summary;
} commands[] = {
    {"run", command_run, NULL, "run a verbs program as a tenant"},
    {"env", command_env, NULL, "print the variables that enrol a shell, job, unit or container"},
    {"top", NULL, TOOLS_HELPER, "watch who uses each port, and who waits"},
    {"status", command_status, NULL, "show the ports, their tenants and their rates"},
    {"counters", NULL, TOOLS_HELPER, "show a port's raw counters, and its likely bottleneck"},
    {"doctor", NULL, TOOLS_HELPER, "check this host, and say how to mend it"},
    {"tenant", command_tenant, NULL, "list your tenants, or set their weights and rates"},
    {"account", command_account, NULL, "list accounts, or set their shares, rates and quotas"},
    {"enforce", NULL, TOOLS_HELPER, "turn accounts' terms into limits of the kernel and the NIC"},
    {"qos", command_qos, NULL, "show or set a port's traffic classes"},
    {"net", command_net, NULL, "apply, show and trace virtual networks"},
    {"fault", command_fault, NULL, "make one of your tenants meet an error"},
    {"capture", NULL, TOOLS_HELPER, "write your tenants' packets to a pcap file"},
    {"swap", NULL, TOOLS_HELPER, "use other hosts' memory as swap, or offer this one's"},
    {"secret", NULL, TOOLS_HELPER, "create the site secret, and print its path"},
    {"demo", NULL, BENCH_HELPER, "measure two programs with isolation off and on"},
    {"bench", NULL, BENCH_HELPER, "run benchmarks against their targets"},
};

static void print_help(void)
{
    printf("Usage: fairverbs COMMAND [OPTION]...\n\n"
           "Isolates RDMA programs that share a device.\n\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].summary);
    printf("\n'fairverbs help COMMAND' describes a command, and --version prints the version.\n"
           "\nExample:\n  fairverbs run --tenant backup -- ibv_devinfo\n");
}

/* Returns only on failure, with the exit status. */
static int execute_helper(const char *helper, char **argv)
{
    char path[PATH_MAX];
    struct reason reason;

    if (self_find(helper, path, &reason) == 0) {
        execv(path, argv);
        reason_set(&reason, -errno, "cannot run %.250s: %s", path, strerror(errno));
    }
    log_line("%s", reason.text);
    return EXIT_FAILURE;
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].helper ? execute_helper(commands[i].helper, argv)
                                      : commands[i].run(argc - 1, argv + 1);
    }
    log_line("unknown command '%s'; see 'fairverbs --help'", argv[1]);
    return EXIT_USAGE;
}

/*
 * Runs `fairverbs COMMAND [SUBCOMMAND] --help`. Any other word is refused, because `run` would take
 * the word for a program and start it.
 */
static int command_help(int argc, char **argv)
{
    static const char *const with_subcommands[] = {"account", "bench", "fault",
                                                   "net",     "swap",  "tenant"};
    char *words[] = {argv[0], argv[2], "--help", NULL, NULL};
    int max_count = 3;

    if (argc == 2 || strcmp(argv[2], "help") == 0 || strcmp(argv[2], "--help") == 0) {
        print_help();
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(with_subcommands); i++)
        max_count += strcmp(argv[2], with_subcommands[i]) == 0;
    if (argc > max_count || (argc == 4 && *argv[3] == '-')) {
        log_line("unexpected '%s'; use 'fairverbs help [COMMAND [SUBCOMMAND]]'", argv[argc - 1]);
        return EXIT_USAGE;
    }
    if (argc == 4) {
        words[2] = argv[3];
        words[3] = "--help";
    }
    return run_command(argc, words);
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
    return strcmp(argv[1], "help") == 0 ? command_help(argc, argv) : run_command(argc, argv);
}

int main(int argc, char **argv)
{
    return subcommand_finish(dispatch(argc, argv));
}
