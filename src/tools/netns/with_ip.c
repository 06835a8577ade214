#include "tools/netns/with_ip.h"

#include <errno.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/os/netns.h"
#include "ipc/client.h"
#include "tools/netns/relay_start.h"

/*
 * Other runs may start a relay, and an unused relay may exit, at the same time as this run starts.
 */
#define TRIES 5
#define NET_CLASS "/sys/class/net"
#define VIRTUAL_DEVICES "/sys/devices/virtual/net"

/*
 * sysfs lists the interfaces of the namespace in which sysfs was mounted, and UCX looks for
 * interfaces there. Only those two folders are replaced, so that the mounts below /sys stay.
 */
static void show_own_interfaces(void)
{
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
        mount("sysfs", NET_CLASS, "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) ||
        mount(NET_CLASS "/devices/virtual/net", VIRTUAL_DEVICES, NULL, MS_BIND, NULL) ||
        mount(NET_CLASS "/class/net", NET_CLASS, NULL, MS_BIND, NULL))
        log_line("warning: " NET_CLASS " still lists the host's interfaces: cannot mount sysfs: %s",
                 strerror(errno));
}

static int ask_for_netns(int socket, struct reply *reply, struct descriptors *netns,
                         struct reason *reason)
{
    struct request request = {.type = REQUEST_IP, .handle = IP_ENTER};
    struct relay_target target = {.interface = RELAY_DEFAULT_INTERFACE};
    int error = client_call(socket, &request, NULL, reply, netns);

    for (int tries = 0; error == -ENOENT && tries < TRIES; tries++) {
        if ((error = relay_start(&target, reason)) && error != -EEXIST)
            return error;
        error = client_call(socket, &request, NULL, reply, netns);
    }
    return error ? client_explain(error, reply, reason) : 0;
}

int with_ip_enter(int socket, const struct tenant_spec *spec, struct reason *reason)
{
    struct descriptors netns = {0};
    struct reply reply;
    int error = ask_for_netns(socket, &reply, &netns, reason);

    if (error)
        return error;

    bool is_inside = netns_is_at(netns.fds[0], NETNS_OWN_PATH);
    error = is_inside ? 0 : netns_enter(netns.fds[0]);
    descriptors_close(&netns);
    if (error)
        return reason_set(
            reason, error,
            "cannot enter the network namespace of endpoint '%s': %s; another user or "
            "a container has attached the endpoint",
            client_endpoint(), strerror(-error));
    if (!is_inside)
        show_own_interfaces();
    if (strcmp(reply.ip.tenant, spec->name) != 0)
        log_line("the IP traffic of endpoint '%s' counts towards tenant '%s', which came first",
                 client_endpoint(), reply.ip.tenant);
    return 0;
}
