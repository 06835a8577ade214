/* `fairverbsd`'s command line. */
#include <stdio.h>
#include <stdlib.h>

#include "host/daemon/daemon.h"

int main(int argc, char **argv)
{
    struct settings settings;
    int status = EXIT_SUCCESS;

    log_set_name("fairverbsd");

    enum options_outcome outcome = settings_parse(&settings, argc, argv);
    if (outcome != OPTIONS_PARSED)
        status = options_exit_status(outcome);
    else if (settings.print_version)
        printf("fairverbsd %s\n", FAIRVERBS_VERSION);
    else if (settings.only_checks)
        printf("fairverbsd: the settings are good\n");
    else
        status = daemon_run(&settings);
    rulebook_free(&settings.rulebook);
    return status;
}
