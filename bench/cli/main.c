/* fairverbs-bench: `fairverbs` executes this program for its commands `bench` and `demo`. */
#include "bench/cli/commands.h"
#include "tools/common/subcommand.h"

static const struct command_spec command = {
    .name = "fairverbs-bench",
    .operands = "bench|demo [ARGUMENT]...",
    .summary = "Holds the commands 'fairverbs bench' and 'fairverbs demo'. Run it by those names.",
    .example = "fairverbs demo",
    .options = (const struct option_spec[]){{0}},
};

int main(int argc, char **argv)
{
    static const struct subcommand commands[] = {
        {"bench", command_bench}, {"demo", command_demo}, {0}};

    return subcommand_finish(subcommand_run(&command, "command", commands, argc, argv));
}
