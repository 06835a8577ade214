#include "config/options.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

#define MAX_OPTIONS 62
/* getopt_long() returns this code plus the option's index, which no short option can equal. */
#define FIRST_CODE 256

static bool has_letter(const char *name)
{
    return name[0] && name[1] == ',';
}

static const char *long_name(const char *name)
{
    return has_letter(name) ? name + 2 : name;
}

static int argument_kind(const char *argument)
{
    if (!argument)
        return no_argument;
    return strncmp(argument, "[=", 2) == 0 ? optional_argument : required_argument;
}

static void print_option(const char *name, const char *argument, const char *help)
{
    char left[64], *end = left;
    int kind = argument_kind(argument);

    if (has_letter(name))
        end += sprintf(left, "-%c, ", *name);
    /* Completion and the man pages recognize a required value by the single space before it. */
    snprintf(end, left + sizeof(left) - end, "--%s%s %s", long_name(name),
             kind == optional_argument ? argument : "", kind == required_argument ? argument : "");
    printf("  %-23s %s\n", left, help);
}

static void print_help(const struct command_spec *command)
{
    printf("Usage: %s [OPTION]...%s%s\n\n%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    for (const struct option_spec *option = command->options; option->name; option++)
        print_option(option->name, option->argument, option->help);
    print_option("help", NULL, "print this text");
    printf("\nExample:\n  %s\n", command->example);
}

static void fill_getopt_table(const struct option_spec *options, struct option *table,
                              char *letters)
{
    int i = 0;

    letters = stpcpy(letters, "+:h");
    for (; options[i].name; i++) {
        assert(i < MAX_OPTIONS);
        table[i] = (struct option){.name = long_name(options[i].name),
                                   .has_arg = argument_kind(options[i].argument),
                                   .val = FIRST_CODE + i};
        if (has_letter(options[i].name))
            letters += sprintf(letters, "%c%s", *options[i].name,
                               table[i].has_arg == required_argument ? ":" : "");
    }
    table[i] = (struct option){.name = "help", .val = 'h'};
    table[i + 1] = (struct option){0};
}

enum options_outcome options_parse(const struct command_spec *command, int argc, char **argv,
                                   void *target, int *first_operand)
{
    struct option table[MAX_OPTIONS + 2];
    char letters[2 * MAX_OPTIONS + sizeof("+:h")];
    int code;

    fill_getopt_table(command->options, table, letters);
    optind = 0;
    for (int at = 1; (code = getopt_long(argc, argv, letters, table, NULL)) != -1; at = optind) {
        if (code == 'h') {
            print_help(command);
            return OPTIONS_HELP_SHOWN;
        }
        for (int i = 0; code < FIRST_CODE && command->options[i].name; i++) {
            if (has_letter(command->options[i].name) && *command->options[i].name == code)
                code = FIRST_CODE + i;
        }
        if (code < FIRST_CODE) {
            log_line("%s '%s'; see '%s --help'",
                     code == ':' ? "a value is missing after" : "unknown option", argv[at],
                     command->name);
            return OPTIONS_REFUSED;
        }

        const struct option_spec *option = &command->options[code - FIRST_CODE];
        struct reason expected;
        if (option->set(target, optarg, &expected)) {
            log_line("--%s '%.100s': %s", long_name(option->name), optarg ? optarg : "",
                     expected.text);
            return OPTIONS_REFUSED;
        }
    }
    if (command->operands) {
        *first_operand = optind;
    } else if (optind < argc) {
        log_line("unexpected '%s'; see '%s --help'", argv[optind], command->name);
        return OPTIONS_REFUSED;
    }
    return OPTIONS_PARSED;
}

int options_parse_count(const char *text, uint64_t low, uint64_t high, uint64_t *count,
                        struct reason *reason)
{
    if (units_parse_count(text, low, high, count))
        return reason_set(reason, -EINVAL, "give a whole number from %" PRIu64 " to %" PRIu64, low,
                          high);
    return 0;
}

int options_parse_seconds(const char *text, uint64_t max_s, uint64_t *time_ns,
                          struct reason *reason)
{
    uint64_t seconds;

    if (units_parse_count(text, 1, max_s, &seconds) == 0)
        *time_ns = seconds * SECOND;
    else if (units_parse_time(text, SECOND, max_s * SECOND, time_ns))
        return reason_set(reason, -EINVAL, "give a time from 1s to %" PRIu64 "s", max_s);
    return 0;
}
