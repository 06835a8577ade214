#include "tools/datapath/script.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static char *const *const commands[] = {
    [SCRIPT_IP] = (char *const[]){"ip", "-batch", "-", NULL},
    [SCRIPT_BRIDGE] = (char *const[]){"bridge", "-batch", "-", NULL},
    [SCRIPT_TC] = (char *const[]){"tc", "-batch", "-", NULL},
    [SCRIPT_NFT] = (char *const[]){"nft", "--file", "-", NULL},
};

struct script script_begin(enum script_program program, int netns)
{
    int fd = memfd_create("script", MFD_CLOEXEC);
    struct script script = {program, netns, -1, fd < 0 ? NULL : fdopen(fd, "w")};

    if (fd >= 0 && !script.text)
        close(fd);
    return script;
}

void script_add(struct script *script, const char *format, ...)
{
    va_list arguments;

    if (!script->text)
        return;
    va_start(arguments, format);
    vfprintf(script->text, format, arguments);
    va_end(arguments);
    fputc('\n', script->text);
}

/* Returns 0 if the program has succeeded, or -ECHILD if the program has run and failed. */
static int execute(const struct script *script, int output_fd, struct reason *reason)
{
    char *const *command = commands[script->program];
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status = -1, error = namespace_enter(script->netns, reason);

    if (error)
        return error;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(script->text), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
    if (script->other_netns >= 0)
        posix_spawn_file_actions_adddup2(&actions, script->other_netns, STDERR_FILENO + 1);
    error = posix_spawnp(&pid, *command, &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    namespace_leave();
    if (error)
        return reason_set(reason, -error, "cannot run %s, of the package %s: %s", *command,
                          script->program == SCRIPT_NFT ? "nftables" : "iproute2", strerror(error));
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status ? reason_set(reason, -ECHILD, "%s has failed", *command) : 0;
}

/* Returns the file's text, which the caller frees, or NULL. */
static char *read_text(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc(size + 1, 1);

    if (text && pread(fd, text, size, 0) == size)
        return text;
    free(text);
    return NULL;
}

static int execute_and_read(const struct script *script, char **output, struct reason *reason)
{
    int fd = memfd_create("output", MFD_CLOEXEC);

    if (fd < 0)
        return reason_set(reason, -errno, "cannot create a file: %s", strerror(errno));

    int error = execute(script, fd, reason);
    if (!error || error == -ECHILD)
        *output = read_text(fd);
    close(fd);
    if (error && *output && **output)
        reason_set(reason, error, "%s: %.*s", *commands[script->program],
                   (int)min_u64(strcspn(*output, "\n"), 300), *output);
    return error || *output ? error : reason_set(reason, -ENOMEM, "out of memory");
}

int script_run(struct script *script, char **output, struct reason *reason)
{
    char *text = NULL;
    bool is_empty = script->text && ftell(script->text) == 0;
    int error = 0;

    if (!script->text || fseek(script->text, 0, SEEK_SET) || ferror(script->text))
        error = reason_set(reason, -ENOMEM, "out of memory or of descriptors");
    else if (!is_empty)
        error = execute_and_read(script, &text, reason);
    if (script->text)
        fclose(script->text);
    if (output && !error)
        *output = text;
    else
        free(text);
    return error;
}
