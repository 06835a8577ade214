#include "bench/harness/testbed.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/self.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

/*
 * Removes the folder when the pipe reaches its end. That happens once this program and the daemon
 * have both closed the pipe, even if SIGKILL closed it for them.
 */
static _Noreturn void run_cleaner(const char *folder, int pipe_end)
{
    char byte;

    setsid();
    dup2(pipe_end, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1));
    _exit(nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) ? 1 : 0);
}

static int start_cleaner(struct testbed *testbed, const char *folder)
{
    int ends[2];

    if (pipe(ends))
        return -errno;

    pid_t pid = fork();
    if (pid == 0)
        run_cleaner(folder, ends[0]);

    int error = pid < 0 ? -errno : 0;
    close(ends[0]);
    testbed->cleaner_pipe = ends[1];
    testbed->cleaner = pid;
    return error;
}

static int make_folder(struct testbed *testbed, struct reason *reason)
{
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];

    if (!parent || !*parent)
        parent = "/tmp";
    snprintf(folder, sizeof(folder), "%s/fairverbs-bench-XXXXXX", parent);
    if (!mkdtemp(folder))
        return reason_set(reason, -errno,
                          "cannot make a folder in %.200s: %s; set TMPDIR to one that you own",
                          parent, strerror(errno));

    int error = setenv(FOLDER_VARIABLE, folder, 1) ? -errno : start_cleaner(testbed, folder);
    if (error) {
        rmdir(folder);
        return reason_set(reason, error, "cannot start a process: %s", strerror(-error));
    }
    return 0;
}

static bool is_ready(void *daemon)
{
    return strstr(child_read_output(daemon).text, "fairverbsd: ready\n") != NULL;
}

static int start_daemon(struct testbed *testbed, const char *program,
                        const struct port_setup *setup)
{
    const struct port_model *model = &setup->model;
    struct command_line command = {0};

    command_add_word(&command, program);
    command_add(&command, "--device " TESTBED_DEVICE " --isolation %s",
                isolation_name(setup->isolation));
    if (setup->has_other_device)
        command_add(&command, "--device " TESTBED_OTHER_DEVICE);
    if (setup->link_rate_bps)
        command_add(&command, "--link-rate %" PRIu64 "bit", setup->link_rate_bps);
    if (setup->latency_target_ns)
        command_add(&command, "--latency-target %" PRIu64 "ns", setup->latency_target_ns);
    if (model->link_messages_per_s)
        command_add(&command, "--link-message-rate %" PRIu64, model->link_messages_per_s);
    if (model->qp_messages_per_s)
        command_add(&command, "--qp-message-rate %" PRIu64, model->qp_messages_per_s);
    if (model->delay_ns)
        command_add(&command, "--link-delay %" PRIu64 "ns", model->delay_ns);
    if (model->cached_qps)
        command_add(&command, "--qp-cache %" PRIu64, model->cached_qps);
    if (setup->profile) {
        command_add(&command, "--profile");
        command_add_word(&command, setup->profile);
    }

    int error = child_start(&testbed->daemon, "the daemon", &command);
    /* The daemon has inherited the pipe. Later children must not. */
    fcntl(testbed->cleaner_pipe, F_SETFD, FD_CLOEXEC);
    return error ? error : child_await(&testbed->daemon, is_ready, &testbed->daemon, "get ready");
}

static int connect_to_daemon(struct testbed *testbed)
{
    struct timeval timeout = {.tv_sec = CHILD_TIMEOUT_NS / SECOND};
    struct reason reason;

    testbed->socket = client_connect(&reason);
    if (testbed->socket < 0)
        return child_fail(&testbed->daemon, "refused us (%s)", reason.text);
    setsockopt(testbed->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    return 0;
}

int testbed_start(struct testbed *testbed, const struct port_setup *setup)
{
    char daemon[PATH_MAX];
    struct reason reason;

    *testbed = (struct testbed){.socket = -1, .cleaner_pipe = -1};

    int error = self_find("fairverbs", testbed->fairverbs, &reason);
    if (!error)
        error = self_find("fairverbsd", daemon, &reason);
    if (!error)
        error = make_folder(testbed, &reason);
    if (error) {
        log_line("%s", reason.text);
        return error;
    }
    error = start_daemon(testbed, daemon, setup);
    return error ? error : connect_to_daemon(testbed);
}

int testbed_stop(struct testbed *testbed, int error)
{
    if (testbed->socket >= 0)
        close(testbed->socket);
    /* Check the daemon's exit after a failure too, since a crash is the likeliest cause. */
    if (testbed->daemon.pid && !testbed->daemon.is_reported && error != -EINTR) {
        child_signal(&testbed->daemon, SIGTERM);

        int daemon_error = child_finish(&testbed->daemon);
        error = error ? error : daemon_error;
    }
    child_stop(&testbed->daemon);
    if (testbed->cleaner_pipe >= 0)
        close(testbed->cleaner_pipe);
    if (testbed->cleaner > 0)
        waitpid(testbed->cleaner, NULL, 0);
    return error;
}

int testbed_read_status(struct testbed *testbed, struct status *status)
{
    struct reason reason;
    int error = client_read_status(testbed->socket, status, &reason);

    if (error == -EAGAIN)
        return child_fail(&testbed->daemon, "stopped answering");
    if (error)
        log_line("%s", reason.text);
    return error;
}

struct tenant_counters testbed_find_counters(const struct status *status, const char *tenant)
{
    for (uint32_t i = 0; i < status->header.tenant_count; i++) {
        if (strcmp(status->tenants[i].name, tenant) == 0)
            return status->tenants[i].counters;
    }
    return (struct tenant_counters){0};
}
