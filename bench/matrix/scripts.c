/*
 * Writes each case as a shell script, in Husky's layout of folders. It overwrites only files that
 * begin with its own header.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/os/folders.h"
#include "bench/matrix/load_process.h"
#include "bench/matrix/matrix.h"

#define HEAD "#!/bin/sh\n# Written by 'fairverbs bench isolation', which may replace it.\n"
#define ENDING "--duration 60s"

static void choose_path(char path[PATH_MAX], const char *folder, enum matrix_side side,
                        const char *name)
{
    if (side == SIDE_VICTIM)
        snprintf(path, PATH_MAX, "%s/victim/%s", folder, name);
    else
        snprintf(path, PATH_MAX, "%s/attacker/%.*s/%s", folder, (int)strcspn(name, "-"), name,
                 name);
}

static bool is_foreign(const char *path)
{
    char head[sizeof(HEAD)] = "";
    struct stat status;

    if (lstat(path, &status))
        return false;

    FILE *file = S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    bool is_ours = file && fread(head, sizeof(head) - 1, 1, file) == 1 && strcmp(head, HEAD) == 0;
    if (file)
        fclose(file);
    return !is_ours;
}

/* A script starts the server in the background. The server exits when its client does. */
static int print_script(FILE *file, const struct deployment *deployment, enum matrix_side side,
                        const struct test_case *test_case)
{
    int error = 0;

    fputs(HEAD "# It runs for a minute.\n", file);
    for (int end = load_process_has_server(deployment, test_case) ? END_SERVER : END_CLIENT;
         !error && end >= 0; end--) {
        struct command_line command = {0};

        error = load_process_command(deployment, side, test_case, end,
                                     end == END_SERVER ? "" : ENDING, &command);
        fputs(end == END_SERVER ? "" : "exec ", file);
        command_print_quoted(file, command.words);
        fputs(end == END_SERVER ? " >/dev/null &\n" : "\n", file);
    }
    return error;
}

static int write_script(char *path, const struct deployment *deployment, enum matrix_side side,
                        const struct test_case *test_case)
{
    folders_make_above(path, 0777);

    FILE *file = fopen(path, "we");
    if (file) {
        mode_t mask = umask(0);

        umask(mask);

        bool is_written =
            !print_script(file, deployment, side, test_case) && !fchmod(fileno(file), 0777 & ~mask);
        if (fclose(file) == 0 && is_written)
            return 0;
    }
    log_line("cannot write %s: %s", path, strerror(errno));
    return -EIO;
}

int matrix_write_scripts(struct matrix *matrix, const char *folder)
{
    char path[PATH_MAX];
    int error = 0;

    /* The first pass only checks, so that nothing is written if any path holds a foreign file. */
    for (int writes = 0; writes < 2; writes++) {
        for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
            for (size_t i = 0; !error && i < matrix->chosen[side].count; i++) {
                choose_path(path, folder, side, matrix->chosen[side].cases[i]->name);
                if (is_foreign(path)) {
                    log_line("%s is not a script of ours; move it, or name another folder", path);
                    return -EEXIST;
                }
                if (writes)
                    error = write_script(path, &matrix->deployment, side,
                                         matrix->chosen[side].cases[i]);
            }
        }
    }
    if (!error)
        printf("Wrote %zu victims and %zu attackers under %s\n", matrix->chosen[SIDE_VICTIM].count,
               matrix->chosen[SIDE_ATTACKER].count, folder);
    return error;
}
