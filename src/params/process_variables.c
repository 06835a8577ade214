#include "params/process_variables.h"

#include <stdlib.h>
#include <strings.h>

#define MOVE_VARIABLE "FAIRVERBS_MOVE_PAGES"
#define WAIT_VARIABLE "FAIRVERBS_WAIT"

/* Returns the index in `choices` of the variable's value: 0 if it is unset, and -1 if invalid. */
static int read_choice(const char *variable, const char *const *choices, const char *expected,
                       struct reason *reason)
{
    const char *text = getenv(variable);

    if (!text || !*text)
        return 0;
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    }
    return reason_set(reason, -1, "%s is '%.100s': give %s", variable, text, expected);
}

const char *process_variables_read(struct process_variables *values, struct reason *reason)
{
    static const char *const moves[] = {"auto", "any-allocator", "off", NULL};
    static const char *const waits[] = {"auto", "spin", NULL};
    int move = read_choice(MOVE_VARIABLE, moves, "auto or off", reason);

    if (move < 0)
        return MOVE_VARIABLE;

    int wait = read_choice(WAIT_VARIABLE, waits, "auto or spin", reason);
    if (wait < 0)
        return WAIT_VARIABLE;
    values->stages_all_memory = strcmp(moves[move], "off") == 0;
    values->always_spins = wait;
    return NULL;
}
