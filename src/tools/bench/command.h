/* A command line and its environment, built word by word. No shell ever reads it. */
#pragma once

#include <limits.h>

#include "base/util.h"

#define COMMAND_MAX_WORDS 48
#define COMMAND_MAX_VARIABLES 4

/* Zeroed memory is an empty command. It points into itself, so it cannot be copied. */
struct command {
    char *words[COMMAND_MAX_WORDS + 1];
    struct {
        const char *name, *value;
    } variables[COMMAND_MAX_VARIABLES];
    size_t word_count, variable_count, text_size;
    char text[PATH_MAX + 1024]; /* Room for one path, and for words of our own. */
};

/* Adds one word, whatever it holds. */
void command_add_word(struct command *command, const char *word);

/* Adds the words that spaces divide the formatted text into. */
void command_add(struct command *command, const char *format, ...) PRINTF_LIKE(2);

/* Both strings must outlive the command. A NULL value removes the variable. */
void command_set_variable(struct command *command, const char *name, const char *value);

/* Returns 0 if `program` is on $PATH; otherwise says which Debian package has it: -ENOENT. */
int command_require(const char *program, const char *package);
