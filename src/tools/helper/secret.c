/* `fairverbs secret`: creates the site secret if it is missing, and prints its path. */
#include <stdio.h>
#include <string.h>

#include "config/options.h"
#include "secret/site_secret.h"
#include "tools/helper/commands.h"

struct secret_options {
    const char *path; /* NULL for the default. */
};

OPTION_TEXT(set_file, struct secret_options, path)

static const struct command_spec command = {
    .name = "fairverbs secret",
    .summary =
        "Prints the path of the site secret, and creates the secret if it is missing. Hosts\n"
        "that swap to each other or share virtual networks need copies of one such file.",
    .example = "scp -p \"$(fairverbs secret)\" other-host:.config/fairverbs/secret",
    .options =
        (const struct option_spec[]){
            {"file", "FILE", "use this file (default: the system's if readable, or else your own)",
             set_file},
            {0},
        },
};

int command_secret(int argc, char **argv)
{
    struct secret_options options = {0};
    struct site_secret secret;
    struct reason reason;

    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    /* Load the secret too, to check that an existing file is usable. */
    if ((options.path && site_secret_create(options.path, &reason)) ||
        site_secret_load(&secret, options.path, &reason)) {
        log_line("%s", reason.text);
        return 1;
    }
    explicit_bzero(secret.digest, sizeof(secret.digest));
    printf("%s\n", secret.path);
    return 0;
}
