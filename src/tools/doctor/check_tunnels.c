/* The checks of the tunnels to other hosts of the virtual networks. */
#include <stdio.h>

#include "tools/common/json_fields.h"
#include "tools/doctor/diagnosis.h"

/* Finding a fault on thousands of hosts should not bury the other findings. */
#define MOST_HOSTS_NAMED 32

struct tunnel_finding {
    const char *state; /* As the daemon names it. */
    enum severity severity;
    const char *text, *remedy;
};

static bool is_in_state(const json_t *host, const char *state)
{
    return strcmp(text_at_or(host, "state", ""), state) == 0;
}

static void name_hosts(struct checkup *checkup, const json_t *hosts,
                       const struct tunnel_finding *verdict)
{
    size_t i, count = 0;
    json_t *host;

    json_array_foreach (hosts, i, host) {
        if (is_in_state(host, verdict->state) && count++ < MOST_HOSTS_NAMED)
            checkup_add(checkup, verdict->severity, verdict->remedy, "host %s (%s) %s",
                        text_at_or(host, "name", "?"), text_at_or(host, "address", "?"),
                        verdict->text);
    }
    if (count > MOST_HOSTS_NAMED)
        checkup_add(checkup, SEVERITY_NOTE, NULL, "the same holds for %zu more hosts",
                    count - MOST_HOSTS_NAMED);
}

static void count_authenticated(struct checkup *checkup, const json_t *hosts, const char *secret)
{
    size_t i, count = 0;
    json_t *host;

    json_array_foreach (hosts, i, host)
        count += is_in_state(host, "authenticated");
    if (count)
        checkup_add(checkup, SEVERITY_OK, NULL, "%zu host%s authenticated under %.250s", count,
                    count == 1 ? " has" : "s have", secret);
}

void checkup_tunnels(struct checkup *checkup)
{
    const json_t *tunnels = json_object_get(checkup->networks, "tunnels");
    const json_t *hosts = json_object_get(tunnels, "hosts");
    const char *secret = text_at_or(tunnels, "secret", "this daemon's secret");
    const char *problem = text_at_or(checkup->networks, "problem", "");
    struct reason copy;
    const struct tunnel_finding verdicts[] = {
        {"wrong_tags", SEVERITY_PROBLEM, "has another secret, or its packets are forged",
         copy.text},
        {"no_tags", SEVERITY_PROBLEM, "sends plain VXLAN, which is dropped",
         "upgrade its daemon, and run 'fairverbs doctor' there; if all is well, the packets are "
         "forged"},
        {"plain", SEVERITY_WARNING,
         "is a plain VXLAN peer, so any of its users can speak for its endpoints",
         "let only trusted users log in there, and limit its endpoints by the network's rules"},
        {"silent", SEVERITY_NOTE, "has not answered yet",
         "see that its daemon runs this intent, and that UDP to the VXLAN port passes both ways"},
    };

    reason_set(&copy, 0, "copy %.250s over the secret there, and restart that daemon", secret);
    checkup->topic = "tunnels";
    if (*problem)
        checkup_add(checkup, SEVERITY_PROBLEM, "remove the cause, and restart the daemon", "%s",
                    problem);
    count_authenticated(checkup, hosts, secret);
    for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
        name_hosts(checkup, hosts, &verdicts[i]);
}
