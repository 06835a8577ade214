/* Checks the service nodes and the gateways with a standby that this host depends on. */
#include "tools/common/json_fields.h"
#include "tools/doctor/diagnosis.h"

/* A gateway that serves thousands of peers must not bury the other findings. */
#define MAX_PAIRS_LISTED 32

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static void check_service_nodes(struct diagnosis *diagnosis, const json_t *roles)
{
    json_t *state, *node;
    const char *name, *network;

    json_object_foreach (json_object_get(roles, "service_nodes"), name, state) {
        size_t count = 0;

        json_object_foreach (json_object_get(roles, "replication"), network, node)
            count += is_text(node, name);
        if (is_text(state, "down"))
            diagnosis_add(diagnosis, SEVERITY_WARNING,
                          "see that its daemon runs this intent; until then other hosts replicate",
                          "service node %s does not answer", name);
        else
            diagnosis_add(diagnosis, SEVERITY_OK, NULL,
                          "service node %s is %s, and is active for %zu network%s", name,
                          json_string_value(state), count, count == 1 ? "" : "s");
    }
}

static void check_pair(struct diagnosis *diagnosis, const char *subject, const json_t *pair)
{
    const char *active = text_at_or(pair, "active", ""), *name;
    json_t *states = json_object_get(pair, "states"), *state;
    const json_t *own = json_object_get(states, active);

    if (is_text(own, "down") || is_text(own, "unready")) {
        diagnosis_add(diagnosis, SEVERITY_PROBLEM,
                      "start the daemon on the gateway or the standby, and give that machine the "
                      "exposed addresses",
                      "no gateway of %s is ready; host %s is %s", subject, active,
                      json_string_value(own));
        return;
    }
    json_object_foreach (states, name, state) {
        bool is_down = is_text(state, "down");

        if (state != own)
            diagnosis_add(diagnosis, is_down ? SEVERITY_WARNING : SEVERITY_OK,
                          is_down ? "see that its daemon runs this intent" : NULL,
                          "host %s is the active gateway of %s, and host %s %s", active, subject,
                          name, is_down ? "is down" : "stands by");
    }
}

static bool has_fault(const json_t *pair)
{
    json_t *states = json_object_get(pair, "states"), *state;
    const char *name;

    json_object_foreach (states, name, state) {
        if (is_text(state, "down"))
            return true;
    }
    return is_text(json_object_get(states, text_at_or(pair, "active", "")), "unready");
}

/* Lists the pairs that have a fault first, so that the limit hides none behind healthy pairs. */
static void check_pairs(struct diagnosis *diagnosis, json_t *pairs)
{
    size_t count = 0;
    const char *name;
    json_t *pair;

    for (int pass = 0; pass < 2; pass++) {
        json_object_foreach (pairs, name, pair) {
            if (has_fault(pair) == (pass == 0) && count++ < MAX_PAIRS_LISTED)
                check_pair(diagnosis, name, pair);
        }
    }
    if (count > MAX_PAIRS_LISTED)
        diagnosis_add(diagnosis, SEVERITY_NOTE, NULL, "'fairverbs net show' lists %zu more",
                      count - MAX_PAIRS_LISTED);
}

void diagnosis_check_roles(struct diagnosis *diagnosis)
{
    const json_t *roles = json_object_get(diagnosis->networks, "roles");

    diagnosis->topic = "failover";
    check_service_nodes(diagnosis, roles);
    check_pairs(diagnosis, json_object_get(roles, "peers"));
    check_pairs(diagnosis, json_object_get(roles, "uplinks"));
}
