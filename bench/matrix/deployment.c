#include "bench/matrix/deployment.h"

#include <unistd.h>

#include "base/os/self.h"
#include "base/units.h"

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

/*
 * Returns whether a daemon is running, and finds out whether this user may choose accounts in it.
 */
static bool ask_daemon(struct deployment *deployment)
{
    struct request request = {.type = REQUEST_ASSUME_ACCOUNT, .terms.account = "bench-victim"};
    struct reason reason;
    struct reply reply;
    int socket = client_connect(&reason);

    if (socket < 0)
        return false;
    deployment->has_accounts = client_ask(socket, &request, &reply, &reason) == 0;
    close(socket);
    return true;
}

int deployment_open(struct deployment *deployment)
{
    const struct side_config *sides = deployment->sides;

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
    return testbed_start(&deployment->testbed, &deployment->own_port);
}

int deployment_close(struct deployment *deployment, int error)
{
    return deployment->has_own_daemon ? testbed_stop(&deployment->testbed, error) : error;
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
