#include "tools/slurm/program.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Relative to the plugin's folder. */
static const char program[] = "../../bin/fairverbs";

static int find_program(char path[PATH_MAX])
{
    char plugin[PATH_MAX];
    Dl_info loaded;

    if (!dladdr(program, &loaded) || !realpath(loaded.dli_fname, plugin))
        return -ENOENT;
    snprintf(path, PATH_MAX, "%s/%s", dirname(plugin), program);
    return 0;
}

/* Returns 0 or a negative errno. */
static int spawn_and_wait(char *const *argv, char *const *environment, int output)
{
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);

    int error = -posix_spawn(&pid, argv[0], &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (!error && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        error = -errno;
    return WIFSIGNALED(status) ? -EINTR : error;
}

FILE *program_run(const char *const *arguments, char *const *environment, struct reason *reason)
{
    char path[PATH_MAX] = "fairverbs";
    char *argv[PROGRAM_MAX_ARGUMENTS + 2] = {path};

    for (size_t i = 0; i < PROGRAM_MAX_ARGUMENTS && arguments[i]; i++)
        argv[i + 1] = (char *)arguments[i];

    int fd = memfd_create("fairverbs", MFD_CLOEXEC);
    int error = fd < 0 ? -errno : find_program(path);
    if (!error)
        error = spawn_and_wait(argv, environment, fd);

    FILE *output = error ? NULL : fdopen(fd, "r");
    if (!output) {
        reason_set(reason, error, "cannot run %.250s: %s", path, strerror(error ? -error : errno));
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    rewind(output);
    return output;
}
