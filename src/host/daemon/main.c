/* `fairverbsd`: starts the engine and serves the control socket. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "config/settings.h"
#include "host/daemon/cm_agent.h"
#include "host/daemon/listener.h"
#include "host/daemon/server.h"
#include "host/daemon/sysfs_tree.h"
#include "host/nic/address.h"

static void prepare_process(sigset_t *stop_signals)
{
    struct rlimit files;

    /* Blocked before any thread starts, so that they reach only the server's signalfd. */
    sigemptyset(stop_signals);
    sigaddset(stop_signals, SIGINT);
    sigaddset(stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, stop_signals, NULL);
    signal(SIGPIPE, SIG_IGN);

    /* Each context takes a few descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Sessions rarely allocate at once, and an arena for each would outlast it. */
    mallopt(M_ARENA_MAX, 1);
}

static void describe_devices(const struct settings *settings, struct device_description *devices)
{
    for (uint32_t i = 0; i < settings->device_count; i++) {
        const struct device_settings *asked = &settings->devices[i];

        memcpy(devices[i].name, asked->name, sizeof(asked->name));
        devices[i].link_rate_bps = asked->link_rate_bps;
        devices[i].isolation =
            asked->isolation == ISOLATION_AUTO ? ISOLATION_ENGINE : asked->isolation;
        devices[i].traits = asked->traits;
        devices[i].address = asked->address;
        address_assign(&devices[i]);
    }
}

static int serve_clients(const struct settings *settings, struct engine *engine, int listener,
                         const sigset_t *stop_signals)
{
    struct registry registry;
    struct cm_agent *agent;
    int error = engine_start(engine, settings->engine_cpu);

    if (error)
        return error;
    registry_init(&registry, engine, settings);
    error = cm_exchange_init(&registry.cm);
    if (error)
        return error;
    error = cm_agent_start(&agent, &registry.cm, engine);
    if (!error) {
        printf("fairverbsd: ready\n");
        fflush(stdout);
        error = server_run(&registry, listener, stop_signals, settings->idle_exit_ns);
    }
    cm_agent_stop(agent);
    cm_exchange_destroy(&registry.cm);
    return error;
}

static int serve(const struct settings *settings, const struct listener *listener,
                 const sigset_t *stop_signals, struct reason *reason)
{
    static struct device_description devices[LIMIT_DEVICES];

    describe_devices(settings, devices);

    struct engine *engine =
        engine_create(devices, settings->device_count, &settings->peers, reason);
    if (!engine)
        return -1;
    /* The engine has found their interfaces. */
    for (uint32_t i = 0; i < settings->device_count; i++)
        devices[i] = engine->ports[i].description;

    int error = sysfs_tree_make(&listener->folder, devices, settings->device_count, reason);
    if (!error && (error = serve_clients(settings, engine, listener->fd, stop_signals)))
        reason_set(reason, error, "cannot serve: %s", strerror(-error));
    engine_destroy(engine);
    return error;
}

int main(int argc, char **argv)
{
    struct settings settings;
    struct listener listener;
    struct reason reason;
    sigset_t stop_signals;

    log_set_name("fairverbsd");

    enum options_outcome outcome = settings_parse(&settings, argc, argv);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (settings.print_version) {
        printf("fairverbsd %s\n", FAIRVERBS_VERSION);
        return EXIT_SUCCESS;
    }

    prepare_process(&stop_signals);

    int error = listener_open(&listener, &reason);
    if (!error) {
        error = serve(&settings, &listener, &stop_signals, &reason);
        sysfs_tree_remove(&listener.folder);
        listener_close(&listener);
    }
    if (error)
        log_line("%s", reason.text);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
