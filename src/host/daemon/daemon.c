#include "host/daemon/daemon.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/os/supervisor.h"
#include "base/os/swap_path.h"
#include "host/cm/agent.h"
#include "host/daemon/listener.h"
#include "host/daemon/server.h"
#include "host/nic/control/address.h"
#include "host/nic/nic.h"
#include "host/ports/sysfs_tree.h"
#include "host/report/exporter.h"
#include "sysfs/devices.h"

/* What a new daemon allocates before an export can use it. */
#define RESTART_RESERVE_BYTES (16 * MIB)

static int supervisor_fd = -1;

static void prepare_process(sigset_t *caught)
{
    struct rlimit files;

    /* Block the signals before any thread starts, so that only the server's signalfd gets them. */
    sigemptyset(caught);
    sigaddset(caught, SIGINT);
    sigaddset(caught, SIGTERM);
    sigaddset(caught, SIGHUP);
    sigprocmask(SIG_BLOCK, caught, NULL);
    signal(SIGPIPE, SIG_IGN);

    /* Each context takes a few descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Sessions rarely allocate concurrently, and glibc never frees a thread's own arena. */
    mallopt(M_ARENA_MAX, 1);
}

static void describe_devices(const struct settings *settings, struct device_description *devices)
{
    for (uint32_t i = 0; i < settings->device_count; i++) {
        const struct device_settings *configured = &settings->devices[i];

        memcpy(devices[i].name, configured->name, sizeof(configured->name));
        devices[i].link_rate_bps = configured->timing.link_rate_bps;
        devices[i].isolation = settings_isolation_of(settings, configured);
        devices[i].traits = configured->traits;
        devices[i].address = configured->address;
        address_assign(&devices[i]);
    }
}

static int cannot_serve(int error, struct reason *reason)
{
    return reason_set(reason, error, "cannot serve: %s", strerror(-error));
}

static int announce_and_serve(struct daemon *daemon, int listener, const sigset_t *caught,
                              struct reason *reason)
{
    struct exporter exporter;
    int error = exporter_start(&exporter, &daemon->registry, &daemon->settings->metrics, reason);

    if (error)
        return error;
    binding_watch_start(&daemon->binding_watch, &daemon->policy, daemon->ports.folder);
    printf("fairverbsd: ready\n");
    fflush(stdout);
    if (daemon->settings->has_no_device_choice && !daemon->nic->port_count)
        log_line("this host has a real device, so there is no software one; to have both, add "
                 "--device " DEVICE_DEFAULT_NAME);
    sd_notify(false, "READY=1");
    if (supervisor_fd >= 0)
        supervisor_report_ready(supervisor_fd);
    error = server_run(daemon, listener, caught, daemon->settings->idle_exit_ns);
    sd_notify(false, "STOPPING=1");
    exporter_stop(&exporter);
    binding_watch_stop(&daemon->binding_watch);
    return error ? cannot_serve(error, reason) : 0;
}

static int run_with_networks(struct daemon *daemon, int listener, const sigset_t *caught,
                             struct reason *reason)
{
    const struct settings *settings = daemon->settings;
    int error = networks_start(&daemon->networks, daemon->nic, &daemon->policy,
                               settings->secret_path, reason);

    if (!error)
        error = cluster_join(&daemon->cluster, &settings->cluster, &daemon->networks,
                             &daemon->ports, reason);
    if (!error)
        error = announce_and_serve(daemon, listener, caught, reason);
    cluster_leave(daemon->cluster);
    networks_stop(&daemon->networks);
    return error;
}

static int run_with_engine(struct daemon *daemon, int listener, const sigset_t *caught,
                           struct reason *reason)
{
    struct cm_agent *agent;
    int error = nic_start(daemon->nic, daemon->settings->engine_cpu);

    if (error || (error = governor_thread_start(&daemon->ports.governors)) ||
        (error = cm_manager_init(&daemon->cm, daemon->nic)))
        return cannot_serve(error, reason);
    error = cm_agent_start(&agent, &daemon->cm, daemon->nic);
    error =
        error ? cannot_serve(error, reason) : run_with_networks(daemon, listener, caught, reason);
    cm_agent_stop(agent);
    cm_manager_destroy(&daemon->cm);
    return error;
}

static int run_with_nic(struct settings *settings, const struct listener *listener,
                        const sigset_t *caught, struct reason *reason)
{
    static struct device_description devices[LIMIT_DEVICES];
    static struct daemon daemon; /* Too large for the stack. */

    describe_devices(settings, devices);

    struct nic *nic = nic_create(devices, settings->device_count, &settings->peers, reason);
    if (!nic)
        return -1;
    for (uint32_t i = 0; i < settings->device_count; i++) {
        nic_set_model(nic, i, &settings->devices[i].timing.model);
        /* nic_create() has added each device's network interface to its description. */
        devices[i] = nic->ports[i].description;
    }

    daemon.settings = settings;
    daemon.nic = nic;
    daemon.cluster = NULL;
    ports_init(&daemon.ports, nic, settings, &listener->folder);
    host_usage_init(&daemon.host_usage);
    for (uint32_t i = 0; i < nic->link_count; i++)
        nic->links[i]->most_paths = daemon.host_usage.path_descriptors / nic->link_count;
    registry_init(&daemon.registry, nic, &daemon.ports, &daemon.host_usage, settings);

    int error = policy_start(&daemon.policy, &daemon.registry, &listener->folder, reason);
    if (!error)
        error = sysfs_tree_create(&listener->folder, devices, settings->device_count, reason);
    if (!error)
        error = run_with_engine(&daemon, listener->fd, caught, reason);
    governor_thread_stop(&daemon.ports.governors);
    policy_stop(&daemon.policy);
    nic_destroy(nic);
    return error;
}

static bool enter_swap_path(void)
{
    struct reason reason;
    int error = swap_path_enter(&reason);

    if (error)
        log_line("--for-swap: %s", reason.text);
    return !error;
}

/*
 * A daemon on the swap path restarts itself. Returns true in each process that is to serve, and
 * otherwise false with the status to exit with.
 */
static bool supervise(struct settings *settings, int *status)
{
    static const struct supervision supervision = {"the daemon", RESTART_RESERVE_BYTES, NULL};

    *status = EXIT_FAILURE;
    if (!enter_swap_path() || (supervisor_fd = supervisor_fork(&supervision, status)) < 0)
        return false;
    /* The configuration file may have changed, and a child does not inherit memory locks. */
    rulebook_free(&settings->rulebook);
    return settings_parse(settings, settings->argc, settings->argv) == OPTIONS_PARSED &&
           enter_swap_path();
}

int daemon_run(struct settings *settings)
{
    struct listener listener;
    struct reason reason;
    sigset_t caught;
    int status;

    prepare_process(&caught);
    if (settings->is_for_swap && !supervise(settings, &status))
        return status;

    int error = listener_open(&listener, &reason);
    if (!error) {
        error = run_with_nic(settings, &listener, &caught, &reason);
        sysfs_tree_remove(&listener.folder);
        listener_close(&listener);
    }
    if (error)
        log_line("%s", reason.text);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
