/* A command line and its environment, built word by word. No shell ever reads it. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/util.h"

#define COMMAND_MAX_WORDS 256
#define COMMAND_MAX_VARIABLES 4

/* Zeroed memory is an empty command. It points into itself, so it cannot be copied. */
struct command_line {
    char *words[COMMAND_MAX_WORDS + 1];
    struct {
        const char *name, *value;
    } variables[COMMAND_MAX_VARIABLES];
    size_t word_count, variable_count, text_size;
    char text[10 * PATH_MAX]; /* Room for a few paths, even quoted, and for words of our own. */
};

/* Adds one word, whatever it holds. */
void command_add_word(struct command_line *command, const char *word);

/* Adds the words that spaces divide the formatted text into. */
void command_add(struct command_line *command, const char *format, ...) PRINTF_LIKE(2);

/* Both strings must outlive the command. A NULL value removes the variable. */
void command_set_variable(struct command_line *command, const char *name, const char *value);

/* Writes words as a shell would read them back. A NULL ends them. */
void command_print_quoted(FILE *to, char *const *words);

/* The same as a string, which the caller frees. NULL if memory is short. */
char *command_quote(char *const *words);

/* Returns 0 if `program` is on $PATH; otherwise says which Debian package has it: -ENOENT. */
int command_require(const char *program, const char *package);
