#include "tools/common/operands.h"

enum options_outcome operands_parse(const struct command_spec *command, int argc, char **argv,
                                    void *target, const char **operands, size_t wanted)
{
    for (size_t count = 0;; count++) {
        int first = argc;
        enum options_outcome outcome = options_parse(command, argc, argv, target, &first);

        if (outcome != OPTIONS_PARSED || (first == argc && count == wanted))
            return outcome;
        if (first == argc || count == wanted) {
            log_line("give %s; see '%s --help'", wanted ? command->operands : "no operand",
                     command->name);
            return OPTIONS_REFUSED;
        }
        operands[count] = argv[first];
        argv += first;
        argc -= first;
    }
}
