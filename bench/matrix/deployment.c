#include "bench/matrix/deployment.h"

#include <unistd.h>

#include "base/os/self.h"
#include "base/units.h"
#include "sysfs/devices.h"

struct deployment deployment_default(void)
{
    struct deployment deployment = {.launcher = DEPLOYMENT_DEFAULT_LAUNCHER,
                                    .own_port = {.isolation = ISOLATION_AUTO}};

    for (enum matrix_side side = 0; side < SIDE_COUNT; side++)
        deployment.sides[side].gid_index = deployment.sides[side].tos =
            deployment.sides[side].port = -1;
    self_find("fairverbs", deployment.program, &(struct reason){0});
    return deployment;
}

/* Without --device, a load opens the first device in the list, where real devices come first. */
bool deployment_uses_real_device(const struct deployment *deployment)
{
    const char *device = deployment->sides[SIDE_VICTIM].device;

    return *device ? real_port_exists(device, 1) : real_devices_can_be_opened();
}

static void find_running_port(struct deployment *deployment, int socket)
{
    const char *device = deployment->sides[SIDE_VICTIM].device;
    struct status status;

    if (deployment_uses_real_device(deployment) ||
        client_read_status(socket, &status, &(struct reason){0}))
        return;
    for (uint32_t i = 0; i < status.header.port_count && !*deployment->running_port.device; i++) {
        if (!status.ports[i].is_real && (!*device || strcmp(device, status.ports[i].device) == 0))
            deployment->running_port = status.ports[i];
    }
    status_free(&status);
}

/*
 * Returns whether a daemon is running. Finds that daemon's port, and whether this user may choose
 * accounts.
 */
static bool ask_daemon(struct deployment *deployment)
{
    struct request request = {.type = REQUEST_ASSUME_ACCOUNT, .terms.account = "bench-victim"};
    struct reason reason;
    struct reply reply;
    int socket = client_connect(&reason);

    if (socket < 0)
        return false;
    find_running_port(deployment, socket);
    deployment->has_accounts = client_ask(socket, &request, &reply, &reason) == 0;
    close(socket);
    return true;
}

int deployment_open(struct deployment *deployment)
{
    const struct side_config *sides = deployment->sides;
    struct port_setup *port = &deployment->own_port;

    /*
     * Two different users are already two accounts. If both sides are root, they name an account
     * each.
     */
    if (deployment->is_remote)
        deployment->has_accounts = strcmp(sides[SIDE_VICTIM].user, "root") == 0 &&
                                   strcmp(sides[SIDE_ATTACKER].user, "root") == 0;
    if (deployment->is_remote || deployment->is_unisolated ||
        (!deployment->wants_own_daemon && ask_daemon(deployment)))
        return 0;
    deployment->has_own_daemon = deployment->has_accounts = true;
    if (!port->link_rate_bps && !port->profile && !deployment->wants_no_profile &&
        !deployment_uses_real_device(deployment))
        port->profile = TESTBED_SLOW_PROFILE;
    return testbed_start(&deployment->testbed, port);
}

int deployment_close(struct deployment *deployment, int error)
{
    return deployment->has_own_daemon ? testbed_stop(&deployment->testbed, error) : error;
}

bool deployment_derive_control(const struct deployment *tested, struct deployment *control)
{
    const struct port_status *running = &tested->running_port;

    *control = *tested;
    control->wants_own_daemon = control->wants_no_profile = true;
    control->own_port.isolation = ISOLATION_OFF;
    if (tested->has_own_daemon)
        return true;
    control->own_port.link_rate_bps = running->link_rate_bps;
    control->own_port.model = running->model;
    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        stpcpy(control->sides[side].device, TESTBED_DEVICE);
        control->sides[side].gid_index = -1;
    }
    return *running->device;
}

struct reason deployment_describe_isolation(const struct deployment *deployment)
{
    const struct port_setup *port = &deployment->own_port;
    bool are_two_users =
        strcmp(deployment->sides[SIDE_VICTIM].user, deployment->sides[SIDE_ATTACKER].user) != 0;
    struct reason text;

    if (deployment->is_unisolated)
        reason_set(&text, 0, "none of ours");
    else if (deployment->has_own_daemon && port->profile)
        reason_set(
            &text, 0, "%s, under a daemon of its own with the profile %.40s%s%s",
            isolation_name(port->isolation), port->profile, port->link_rate_bps ? " at " : "",
            port->link_rate_bps ? units_format_si((double)port->link_rate_bps, "b/s").text : "");
    else if (deployment->has_own_daemon)
        reason_set(&text, 0, "%s, under a daemon of its own whose software link is %s",
                   isolation_name(port->isolation),
                   port->link_rate_bps ? units_format_si((double)port->link_rate_bps, "b/s").text
                                       : "as fast as memory");
    else
        reason_set(&text, 0, "the running daemon's, between two %s",
                   deployment->has_accounts || are_two_users ? "accounts"
                                                             : "tenants of one account");
    return text;
}
