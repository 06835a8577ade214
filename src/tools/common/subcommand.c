#include "tools/common/subcommand.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/self.h"
#include "params/tenant_spec.h"

int subcommand_run(const struct command_spec *command, const char *noun,
                   const struct subcommand *table, int argc, char **argv)
{
    int first;

    enum options_outcome outcome = options_parse(command, argc, argv, NULL, &first);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (first == argc) {
        log_line("a %s is missing; see '%s --help'", noun, command->name);
        return EXIT_USAGE;
    }
    for (; table->name; table++) {
        if (strcmp(argv[first], table->name) == 0)
            return table->run(argc - first, argv + first);
    }
    log_line("unknown %s '%s'; see '%s --help'", noun, argv[first], command->name);
    return EXIT_USAGE;
}

int subcommand_finish(int status)
{
    if (fflush(stdout) || ferror(stdout)) {
        log_line("cannot write the output");
        return status ? status : EXIT_FAILURE;
    }
    return status;
}

void subcommand_enter_run(char *first_word, int argc, char **argv)
{
    char program[PATH_MAX];

    if (tenant_spec_is_exported() || self_find("fairverbs", program, &(struct reason){0}))
        return;

    char *prefix[] = {program, "run", "--", program, first_word};
    char **words = calloc(ARRAY_SIZE(prefix) + argc + 1, sizeof(*words));
    if (words) {
        memcpy(mempcpy(words, prefix, sizeof(prefix)), argv, argc * sizeof(*argv));
        execv(program, words);
    }
    free(words);
}
