/*
 * Stands for each program in the `bin` of the archive from `make dist`. The real programs need the
 * build's glibc and other libraries, so this static one starts them through the archive's own
 * dynamic loader. It changes no variable, so a tenant still gets the libraries of its own system.
 *
 * The loader's file is in `bin` too, because a program finds its parts by /proc/self/exe. It is
 * executed by a link with the program's name, which becomes the name of the process.
 */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As for `fairverbs run` and env(1). */
#define EXIT_OWN_FAILURE 125

static int fail(const char *action, const char *path)
{
    fprintf(stderr, "fairverbs: cannot %s %s: %s\n", action, path, strerror(errno));
    return EXIT_OWN_FAILURE;
}

int main(int argc, char **argv)
{
    static char self[PATH_MAX], loader[2 * PATH_MAX], libraries[2 * PATH_MAX],
        program[2 * PATH_MAX];

    if (!realpath("/proc/self/exe", self))
        return fail("read", "/proc/self/exe");

    const char *name = basename(self), *folder = dirname(self);
    snprintf(loader, sizeof(loader), "%s/../libexec/loaders/%s", folder, name);
    snprintf(libraries, sizeof(libraries), "%s/../libexec/lib", folder);
    snprintf(program, sizeof(program), "%s/../libexec/%s", folder, name);

    char *const start[] = {loader, "--library-path", libraries, "--argv0", argv[0], program};
    char **arguments = calloc(1, sizeof(start) + argc * sizeof(*argv));
    if (arguments) {
        memcpy(arguments, start, sizeof(start));
        memcpy(arguments + sizeof(start) / sizeof(*start), argv + 1, argc * sizeof(*argv));
        execv(loader, arguments);
        free(arguments);
    }
    return fail("run", loader);
}
