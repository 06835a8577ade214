/* Builds the arguments and the environment of a command, which is executed without a shell. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/util.h"

#define COMMAND_MAX_WORDS 256
#define COMMAND_MAX_VARIABLES 4

/* A zeroed struct is an empty command. It contains pointers into itself, so must not be copied. */
struct command_line {
    char *words[COMMAND_MAX_WORDS + 1];
    struct {
        const char *name, *value;
    } variables[COMMAND_MAX_VARIABLES];
    size_t word_count, variable_count, text_size;
    char text[10 * PATH_MAX]; /* The storage of the words: enough for a few paths, even quoted. */
};

/* Adds one word, which may contain spaces. */
void command_add_word(struct command_line *command, const char *word);

/* Splits the formatted text at spaces, and adds the words. */
void command_add(struct command_line *command, const char *format, ...) PRINTF_LIKE(2);

/* Both strings must outlive the command. A NULL value removes the variable. */
void command_set_variable(struct command_line *command, const char *name, const char *value);

/* Prints a NULL-terminated array of words, quoted for a shell. */
void command_print_quoted(FILE *to, char *const *words);

/* Like command_print_quoted(), but returns a string for the caller to free, or NULL. */
char *command_quote(char *const *words);

/* Returns 0 if `program` is on $PATH. Otherwise logs which package to install: -ENOENT. */
int command_require(const char *program, const char *package);
