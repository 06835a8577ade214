#include "bench/matrix/deployment.h"

#include <unistd.h>

#include "base/self.h"
#include "base/units.h"

struct stage stage_default(void)
{
    struct stage stage = {.launcher = STAGE_USUAL_LAUNCHER,
                          .own_port = {.isolation = ISOLATION_AUTO}};

    for (enum side side = 0; side < SIDE_COUNT; side++)
        stage.parties[side].gid_index = stage.parties[side].tos = stage.parties[side].port = -1;
    self_find("fairverbs", stage.program, &(struct reason){0});
    return stage;
}

/* Returns whether a daemon runs. */
static bool ask_daemon(struct stage *stage)
{
    struct request request = {.type = REQUEST_ASSUME, .terms.account = "bench-victim"};
    struct reason reason;
    struct reply reply;
    int socket = client_connect(&reason);

    if (socket < 0)
        return false;
    stage->has_accounts = client_ask(socket, &request, &reply, &reason) == 0;
    close(socket);
    return true;
}

int stage_open(struct stage *stage)
{
    const struct party *parties = stage->parties;

    /* Two users are two accounts as it is, and root may be two. */
    if (stage->is_remote)
        stage->has_accounts = strcmp(parties[SIDE_VICTIM].user, "root") == 0 &&
                              strcmp(parties[SIDE_ATTACKER].user, "root") == 0;
    if (stage->is_remote || stage->is_bare || (!stage->wants_own_daemon && ask_daemon(stage)))
        return 0;
    stage->has_own_daemon = stage->has_accounts = true;
    return testbed_start(&stage->testbed, &stage->own_port);
}

int stage_close(struct stage *stage, int error)
{
    return stage->has_own_daemon ? testbed_stop(&stage->testbed, error) : error;
}

struct reason stage_describe_isolation(const struct stage *stage)
{
    const struct port_setup *port = &stage->own_port;
    bool are_two_users =
        strcmp(stage->parties[SIDE_VICTIM].user, stage->parties[SIDE_ATTACKER].user) != 0;
    struct reason text;

    if (stage->is_bare)
        reason_set(&text, 0, "none of ours");
    else if (stage->has_own_daemon)
        reason_set(&text, 0, "%s, under a daemon of its own whose software link is %s",
                   isolation_name(port->isolation),
                   port->link_rate_bps ? units_format_si((double)port->link_rate_bps, "b/s").text
                                       : "as fast as memory");
    else
        reason_set(&text, 0, "the running daemon's, between two %s",
                   stage->has_accounts || are_two_users ? "accounts" : "tenants of one account");
    return text;
}
