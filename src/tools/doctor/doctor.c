#include "tools/doctor/doctor.h"

#include <unistd.h>

#include "tools/common/daemon_json.h"
#include "tools/common/private_daemon.h"
#include "tools/doctor/diagnosis.h"
#include "tools/inspect/watch_options.h"

static const struct command_spec command = {
    .name = "fairverbs doctor",
    .summary =
        "Checks the daemon, the library, limits, cores and each port, with a small transfer\n"
        "within this host, and gives a remedy for each problem. It exits with 1 on any.",
    .example = "fairverbs doctor --device mlx5_0",
    .options = (const struct option_spec[]){WATCH_PLACE_OPTIONS, {0}},
};

int command_doctor(int argc, char **argv)
{
    static struct host_snapshot snapshot;
    struct watch_options options = {0};
    struct reason reason;
    int socket = -1;

    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    struct watch watch = watch_with_defaults(&options, true);
    private_daemon_want_device(watch.device);
    host_snapshot_take(&snapshot, &watch);
    /* Start a private daemon as `run` would, so that the checks see what a program would get. */
    if (snapshot.status_error == -ECONNREFUSED && (socket = private_daemon_connect(&reason)) >= 0)
        host_snapshot_take(&snapshot, &watch);

    struct diagnosis diagnosis = {
        .watch = &watch, .snapshot = &snapshot, .has_private_daemon = socket >= 0};
    if (!snapshot.status_error)
        diagnosis.networks = daemon_json_show(NETWORK_SHOW_HOST, &reason);

    int error = diagnosis_run(&diagnosis, options.as_json);
    json_decref(diagnosis.networks);
    if (socket >= 0)
        close(socket);
    host_snapshot_free(&snapshot);
    return error || diagnosis.problems ? 1 : 0;
}
