/* What `doctor` finds: facts, and problems with their remedies. */
#pragma once

#include "tools/inspect/host_snapshot.h"

enum severity {
    SEVERITY_OK,
    SEVERITY_NOTE,
    SEVERITY_WARNING, /* Programs run, but worse than they could or not all under isolation. */
    SEVERITY_PROBLEM,
};

struct diagnosis {
    const struct watch *watch;
    const struct host_snapshot *snapshot;
    bool has_private_daemon; /* None ran, and one was started for the checkup. */
    json_t *networks;        /* The daemon's answer to NETWORK_SHOW, or NULL. */
    const char *topic;       /* Of the next findings. */
    json_t *findings;
    unsigned problems, warnings;
};

/* Checks everything, and prints the findings. Returns 0, or a negative errno having said why. */
int diagnosis_run(struct diagnosis *diagnosis, bool as_json);

/* The rest is for the checks. */

/* `remedy` is NULL for a mere fact. Returns the finding, or NULL. */
json_t *diagnosis_add(struct diagnosis *diagnosis, enum severity severity, const char *remedy,
                      const char *format, ...) PRINTF_LIKE(4);

void diagnosis_check_host(struct diagnosis *diagnosis);
void diagnosis_check_rules(struct diagnosis *diagnosis);
void diagnosis_check_tunnels(struct diagnosis *diagnosis);
void diagnosis_check_port(struct diagnosis *diagnosis, const struct port_snapshot *port);
