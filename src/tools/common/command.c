#include "tools/common/command.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

/* Where execvp() looks when $PATH is unset. */
#define DEFAULT_PATH "/bin:/usr/bin"

void command_add_word(struct command_line *command, const char *word)
{
    size_t size = strlen(word) + 1;

    assert(command->word_count < COMMAND_MAX_WORDS);
    assert(range_fits(command->text_size, size, sizeof(command->text)));
    command->words[command->word_count++] = memcpy(command->text + command->text_size, word, size);
    command->text_size += size;
}

void command_add(struct command_line *command, const char *format, ...)
{
    char text[1024];
    char *rest;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        command_add_word(command, word);
}

void command_set_variable(struct command_line *command, const char *name, const char *value)
{
    assert(command->variable_count < COMMAND_MAX_VARIABLES);
    command->variables[command->variable_count].name = name;
    command->variables[command->variable_count++].value = value;
}

void command_print_quoted(FILE *to, char *const *words)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@=";

    for (; *words; words++) {
        const char *quote = **words && !(*words)[strspn(*words, plain)] ? "" : "'";

        fputs(quote, to);
        for (const char *each = *words; *each; each++)
            fprintf(to, *each == '\'' ? "'\\%c'" : "%c", *each);
        fprintf(to, "%s%s", quote, words[1] ? " " : "");
    }
}

char *command_quote(char *const *words)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return NULL;
    command_print_quoted(stream, words);
    fclose(stream);
    return text;
}

int command_require(const char *program, const char *package)
{
    const char *folders = getenv("PATH");

    for (const char *at = folders ? folders : DEFAULT_PATH;; at++) {
        int length = (int)strcspn(at, ":");
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%.*s%s%s", length, at, length ? "/" : "", program);
        if (access(path, X_OK) == 0)
            return 0;
        at += length;
        if (!*at)
            break;
    }
    log_line("cannot find %s; install the Debian package %s", program, package);
    return -ENOENT;
}
