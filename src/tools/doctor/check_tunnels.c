/* Checks the virtual networks' tunnels to other hosts, and the kernel's datapath. */
#include <stdio.h>

#include "tools/common/json_fields.h"
#include "tools/doctor/diagnosis.h"

/* A problem that affects thousands of hosts must not bury the other findings. */
#define MAX_HOSTS_LISTED 32

struct tunnel_finding {
    const char *state; /* The tunnel's state in the daemon's answer. */
    enum severity severity;
    const char *text, *remedy;
};

static bool is_in_state(const json_t *host, const char *state)
{
    return strcmp(text_at_or(host, "state", ""), state) == 0;
}

static void report_hosts(struct diagnosis *diagnosis, const json_t *hosts,
                         const struct tunnel_finding *finding)
{
    size_t i, count = 0;
    json_t *host;

    json_array_foreach (hosts, i, host) {
        if (is_in_state(host, finding->state) && count++ < MAX_HOSTS_LISTED)
            diagnosis_add(diagnosis, finding->severity, finding->remedy, "host %s (%s) %s",
                          text_at_or(host, "name", "?"), text_at_or(host, "address", "?"),
                          finding->text);
    }
    if (count > MAX_HOSTS_LISTED)
        diagnosis_add(diagnosis, SEVERITY_NOTE, NULL, "the same holds for %zu more hosts",
                      count - MAX_HOSTS_LISTED);
}

static size_t count_hosts(const json_t *hosts, const char *state)
{
    size_t i, count = 0;
    json_t *host;

    json_array_foreach (hosts, i, host)
        count += is_in_state(host, state);
    return count;
}

static void check_datapath(struct diagnosis *diagnosis)
{
    static const struct tunnel_finding missing = {
        "missing", SEVERITY_WARNING,
        "is among the kernel_hosts, but its helper is missing, so the daemons carry its IP traffic",
        "run 'systemctl enable --now fairverbs-datapath' there, and 'fairverbs doctor'"};
    const json_t *datapath = json_object_get(diagnosis->networks, "datapath");
    const json_t *hosts = json_object_get(datapath, "hosts");
    const char *problem = text_at_or(datapath, "problem", "");
    size_t running = count_hosts(hosts, "running");

    diagnosis->topic = "datapath";
    if (*problem)
        diagnosis_add(diagnosis, SEVERITY_PROBLEM, "remove the cause; the helper keeps trying",
                      "this host's helper reports: %.350s", problem);
    if (running)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "%zu host%s the kernel's datapath", running,
                      running == 1 ? " uses" : "s use");
    report_hosts(diagnosis, hosts, &missing);
}

static void count_authenticated(struct diagnosis *diagnosis, const json_t *hosts,
                                const char *secret)
{
    size_t count = count_hosts(hosts, "authenticated");

    if (count)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "%zu host%s authenticated under %.250s", count,
                      count == 1 ? " has" : "s have", secret);
}

void diagnosis_check_tunnels(struct diagnosis *diagnosis)
{
    const json_t *tunnels = json_object_get(diagnosis->networks, "tunnels");
    const json_t *hosts = json_object_get(tunnels, "hosts");
    const char *secret = text_at_or(tunnels, "secret", "this daemon's secret");
    const char *problem = text_at_or(diagnosis->networks, "problem", "");
    struct reason copy_remedy;
    const struct tunnel_finding findings[] = {
        {"wrong_tags", SEVERITY_PROBLEM, "has another secret, or its packets are forged",
         copy_remedy.text},
        {"no_tags", SEVERITY_PROBLEM, "sends plain VXLAN, which is dropped",
         "upgrade its daemon, and run 'fairverbs doctor' there; if all is well, the packets are "
         "forged"},
        {"plain", SEVERITY_WARNING,
         "is a plain VXLAN peer, so any of its users can speak for its endpoints",
         "let only trusted users log in there, and limit its endpoints by the network's rules"},
        {"silent", SEVERITY_NOTE, "has not answered yet",
         "see that its daemon runs this intent, and that UDP to the VXLAN port passes both ways"},
    };

    reason_set(&copy_remedy, 0, "copy %.250s over the secret there, and restart that daemon",
               secret);
    diagnosis->topic = "tunnels";
    if (*problem)
        diagnosis_add(diagnosis, SEVERITY_PROBLEM, "remove the cause, and restart the daemon", "%s",
                      problem);
    count_authenticated(diagnosis, hosts, secret);
    for (size_t i = 0; i < ARRAY_SIZE(findings); i++)
        report_hosts(diagnosis, hosts, &findings[i]);
    check_datapath(diagnosis);
}
