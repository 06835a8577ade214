/* Reads RemoteSwap's two configuration files for `fairverbs swap apply`. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "tools/swap/tools.h"

#define MAX_FILE_BYTES (256 * KIB)

/* Parses ProcConfig.txt or SchedulerConfig.txt into the request. A missing file is no error. */
static int read_file(const char *folder, bool is_proc_config, struct control_request *request,
                     struct reason *reason)
{
    static char text[MAX_FILE_BYTES + 2];
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%sConfig.txt", folder, is_proc_config ? "Proc" : "Scheduler");

    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? 0
                               : reason_set(reason, -errno, "%.300s: %s", path, strerror(errno));

    size_t size = fread(text, 1, MAX_FILE_BYTES + 1, file);
    int error = ferror(file) ? -errno : size > MAX_FILE_BYTES ? -EFBIG : 0;

    fclose(file);
    if (error)
        return reason_set(reason, error, "%.300s: %s", path, strerror(-error));
    text[size] = '\0';
    *(is_proc_config ? &request->has_app_table : &request->has_tuning) = true;
    return is_proc_config ? app_table_parse(text, size, path, &request->app_table, reason)
                          : tuning_parse(text, size, path, &request->tuning, reason);
}

int swap_read_files(const char *folder, struct control_request *request)
{
    struct reason reason;
    int error = read_file(folder, true, request, &reason);

    if (!error)
        error = read_file(folder, false, request, &reason);
    if (!error && !request->has_app_table && !request->has_tuning)
        error = reason_set(&reason, -ENOENT,
                           "there is neither ProcConfig.txt nor SchedulerConfig.txt in '%.300s'",
                           folder);
    if (error)
        log_line("%s", reason.text);
    return error;
}
