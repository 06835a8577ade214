/*
 * Parses command-line options from a table, which also generates `--help` and the error messages.
 * The parser uses getopt's global state, so only one thread may call it.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "base/log.h"

/*
 * An `argument` such as "[=SIZE]" marks an optional value. Such a value must follow an equals sign,
 * and `set` gets NULL if the value is absent.
 */
struct option_spec {
    const char *name;     /* Without dashes. "d,device" also defines -d. NULL ends the table. */
    const char *argument; /* What --help calls the value; NULL if the option takes none. */
    const char *help;
    /* Stores `text` in `target`. Returns 0, or -EINVAL with the form that was expected. */
    int (*set)(void *target, const char *text, struct reason *reason);
};

/* Defines the `set` of an option that takes no value. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and its member.
#define OPTION_FLAG(function, type, member)                                    \
    static int function(void *target, const char *text, struct reason *reason) \
    {                                                                          \
        (void)text, (void)reason;                                              \
        ((type *)target)->member = true;                                       \
        return 0;                                                              \
    }
/* Defines the `set` of an option whose value is any text that is not empty. */
#define OPTION_TEXT(function, type, member)                                    \
    static int function(void *target, const char *text, struct reason *reason) \
    {                                                                          \
        ((type *)target)->member = text;                                       \
        return *text ? 0 : reason_set(reason, -EINVAL, "give a value");        \
    }
// NOLINTEND(bugprone-macro-parentheses)

/* Parses a whole number from `low` to `high`. It reports errors as a `set` function must. */
int options_parse_count(const char *text, uint64_t low, uint64_t high, uint64_t *count,
                        struct reason *reason);

/* Parses a time with a unit, or a whole number of seconds, from 1 s to `max_s`. */
int options_parse_seconds(const char *text, uint64_t max_s, uint64_t *time_ns,
                          struct reason *reason);

struct command_spec {
    const char *name;     /* As typed: "fairverbs run". */
    const char *operands; /* What may follow the options; NULL if nothing may. */
    const char *summary;
    const char *example;
    const struct option_spec *options;
};

enum options_outcome {
    OPTIONS_PARSED,
    OPTIONS_HELP_SHOWN, /* The help text has been printed. */
    OPTIONS_REFUSED,    /* Wrong usage, which has been logged. */
    OPTIONS_FAILED,     /* An error in a file that an option names, which has been logged. */
};

#define EXIT_USAGE 2

/*
 * Reads options from argv[1] up to `--` or the first operand. If the command takes operands,
 * `*first_operand` becomes the index of the first, or argc; otherwise it may be NULL.
 */
enum options_outcome options_parse(const struct command_spec *command, int argc, char **argv,
                                   void *target, int *first_operand);

/* The exit status for an outcome other than OPTIONS_PARSED. `run` has statuses of its own. */
static inline int options_exit_status(enum options_outcome outcome)
{
    return outcome == OPTIONS_HELP_SHOWN ? 0 : outcome == OPTIONS_FAILED ? 1 : EXIT_USAGE;
}
