/*
 * `fairverbs-relay` connects a network namespace to an endpoint of a virtual network, through a tap
 * device. `fairverbs run --with-ip` and `fairverbs net attach` start the relay in the background.
 *
 * The relay is a process of the tenant, and not a thread of the daemon, for two reasons. A write to
 * a tap device runs the tenant's own network stack and firewall, which must never hold up the
 * engine. And the interface then outlives a restart of the daemon, as does every TCP connection.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config/options.h"
#include "ipc/client.h"
#include "ipc/shared_memory.h"
#include "params/network.h"
#include "params/tenant_spec.h"
#include "tools/netns/relay_start.h"
#include "tools/relay/namespace.h"
#include "tools/relay/pump.h"
#include "tools/relay/tap.h"

/* How often the relay checks that its namespace is used, and follows the intent. */
#define CHECK_INTERVAL_NS (500 * MILLISECOND)
#define DAEMON_TIMEOUT_MS 10000

struct relay {
    struct relay_target target;
    struct relay_namespace netns;
    struct tap_device tap;
    struct tenant_spec spec;
    /* These are valid while the relay is attached. */
    int socket;
    struct descriptors from_daemon;
    struct pump pump;
};

OPTION_TEXT(set_netns, struct relay_target, netns_path)
OPTION_TEXT(set_interface, struct relay_target, interface)
OPTION_TEXT(set_uplink, struct relay_target, uplink)

static const struct command_spec command = {
    .name = "fairverbs-relay",
    .summary = "Relays the IP traffic of $FAIRVERBS_ENDPOINT. Other commands start this program.",
    .example = "fairverbs net attach red-a --netns /run/netns/web",
    .options =
        (const struct option_spec[]){
            {"netns", "PATH", "serve this network namespace (default: a new one)", set_netns},
            {"interface", "NAME", "the tap device's name", set_interface},
            {"uplink", "ROUTER", "for an operator: serve a router's uplink", set_uplink},
            {0},
        },
};

static size_t page_size(void)
{
    return align_up(sizeof(struct ip_page), getpagesize());
}

static void disconnect(struct relay *relay)
{
    tap_set_carrier(&relay->tap, false);
    if (relay->pump.page)
        munmap(relay->pump.page, page_size());
    if (relay->pump.engine)
        munmap((void *)relay->pump.engine, sizeof(*relay->pump.engine));
    relay->pump = (struct pump){0};
    descriptors_close(&relay->from_daemon);
    if (relay->socket >= 0)
        close(relay->socket);
    relay->socket = -1;
}

static int open_interface(struct relay *relay, struct reply *reply, struct reason *reason)
{
    struct request request = {.type = REQUEST_IP,
                              .handle = relay->target.uplink ? IP_OPEN_UPLINK : IP_OPEN};

    if (relay->target.uplink && tenant_name_parse(relay->target.uplink, request.endpoint, reason))
        return -EINVAL;

    void *page;
    int memory = shared_memory_allocate(page_size(), &page);
    if (memory < 0)
        return reason_set(reason, memory, "cannot allocate the rings: %s", strerror(-memory));
    relay->pump.page = page;

    int error =
        client_call(relay->socket, &request, &(struct descriptors){{memory, relay->netns.fd}, 2},
                    reply, &relay->from_daemon);
    close(memory);
    if (error == -EEXIST)
        return reason_set(reason, error, RELAY_TAKEN);
    return error ? client_explain(error, reply, reason) : 0;
}

/* Returns once any privileged helper has connected the device to the kernel's datapath too. */
static int configure_tap(struct relay *relay, const struct ip_settings *settings,
                         struct reason *reason)
{
    struct request request = {REQUEST_DATAPATH, DATAPATH_TAP_READY,
                              .tap = {relay->tap.index, settings->mtu_bytes}};
    int error = tap_configure(&relay->tap, settings, reason);

    return error ? error : client_ask(relay->socket, &request, &(struct reply){0}, reason);
}

/* Call disconnect() even if this fails. */
static int attach(struct relay *relay, struct reason *reason)
{
    const int *fds = relay->from_daemon.fds;
    struct reply reply;
    int error = relay->socket = client_connect_within(DAEMON_TIMEOUT_MS, reason);

    if (error < 0 || (error = client_join(relay->socket, &relay->spec, reason)) ||
        (error = open_interface(relay, &reply, reason)))
        return error;

    void *engine =
        mmap(NULL, sizeof(struct engine_page), PROT_READ, MAP_SHARED, fds[IP_FD_ENGINE_PAGE], 0);
    if (engine == MAP_FAILED)
        return reason_set(reason, -errno, "cannot map the engine's page: %s", strerror(errno));
    relay->pump = (struct pump){relay->tap.fd, fds[IP_FD_WAKE_ENGINE], fds[IP_FD_EVENTS],
                                relay->pump.page, engine};
    tap_set_carrier(&relay->tap, true);
    return configure_tap(relay, &reply.ip.settings, reason);
}

static int ask(const struct relay *relay, enum ip_action action, struct reply *reply)
{
    return client_call(relay->socket, &(struct request){.type = REQUEST_IP, .handle = action}, NULL,
                       reply, NULL);
}

/* Returns true if the relay is to exit, or false if the relay is to attach again. */
static bool serve(struct relay *relay)
{
    for (struct reply reply;;) {
        enum pump_outcome outcome = pump_run(&relay->pump, clock_now_ns() + CHECK_INTERVAL_NS);

        if (outcome != PUMP_TIMED_OUT)
            return outcome == PUMP_DETACHED;
        if (!namespace_is_used(&relay->netns) && ask(relay, IP_RELEASE, &reply) == 0)
            return true;
        if (ask(relay, IP_DESCRIBE, &reply))
            return false;
        if (!subnet_equals(&reply.ip.settings.address, &relay->tap.settings.address) ||
            reply.ip.settings.mtu_bytes != relay->tap.settings.mtu_bytes)
            configure_tap(relay, &reply.ip.settings, &(struct reason){0});
        else
            tap_configure(&relay->tap, &reply.ip.settings, &(struct reason){0});
    }
}

/* Waits for the daemon or the endpoint to return. Returns false once the namespace is unused. */
static bool attach_again(struct relay *relay)
{
    do {
        disconnect(relay);
        clock_sleep(CHECK_INTERVAL_NS);
        if (!namespace_is_used(&relay->netns))
            return false;
    } while (attach(relay, &(struct reason){0}));
    return true;
}

/* The command that has started the relay reads one line, and then closes the pipe. */
static void report(const char *line)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    puts(line);
    fflush(stdout);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
}

int main(int argc, char **argv)
{
    struct relay relay = {.target.interface = RELAY_DEFAULT_INTERFACE, .socket = -1};
    struct reason reason;

    enum options_outcome outcome = options_parse(&command, argc, argv, &relay.target, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (tenant_spec_import(&relay.spec, &reason) ||
        namespace_enter(&relay.netns, relay.target.netns_path, &reason) ||
        tap_create(&relay.tap, relay.target.interface, &reason) || attach(&relay, &reason)) {
        report(reason.text);
        return EXIT_FAILURE;
    }
    report(RELAY_READY);
    /*
     * On a busy core the relay then lets the sender finish a burst, and wakes once for all of it.
     */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    while (!serve(&relay) && attach_again(&relay))
        continue;
    /* Whoever waits for the detachment then finds the interface gone too. */
    close(relay.tap.fd);
    return 0;
}
