/*
 * The entry point of fairverbs-tools, the helper that `fairverbs` executes for the commands that
 * need large libraries, such as libcrypto, libpcap and ncurses.
 */
#include <sys/prctl.h>

#include "tools/common/subcommand.h"
#include "tools/counters/counters.h"
#include "tools/doctor/doctor.h"
#include "tools/enforce/enforce.h"
#include "tools/helper/commands.h"
#include "tools/swap/commands.h"
#include "tools/top/top.h"

static const struct command_spec command = {
    .name = "fairverbs-tools",
    .operands = "capture|counters|doctor|enforce|secret|swap|top [ARGUMENT]...",
    .summary = "Holds some of the commands of 'fairverbs'. Run them through that program.",
    .example = "fairverbs top",
    .options = (const struct option_spec[]){{0}},
};

int main(int argc, char **argv)
{
    static const struct subcommand commands[] = {
        {"capture", command_capture}, {"counters", command_counters},
        {"doctor", command_doctor},   {"enforce", command_enforce},
        {"secret", command_secret},   {"swap", command_swap},
        {"top", command_top},         {0},
    };

    /* Operators look for a process such as `fairverbs swap serve` under the name that they typed.
     */
    prctl(PR_SET_NAME, "fairverbs");
    return subcommand_finish(subcommand_run(&command, "command", commands, argc, argv));
}
