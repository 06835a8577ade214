/* Runs the checks of `doctor`, and collects their findings: facts, and problems with remedies. */
#pragma once

#include "tools/inspect/host_snapshot.h"

enum severity {
    SEVERITY_OK,
    SEVERITY_NOTE,
    SEVERITY_WARNING, /* Programs run, but more slowly than they could, or without isolation. */
    SEVERITY_PROBLEM,
};

struct diagnosis {
    const struct watch *watch;
    const struct host_snapshot *snapshot;
    bool has_private_daemon; /* No daemon was running, so `doctor` has started one. */
    json_t *networks;        /* The daemon's answer to NETWORK_SHOW_HOST, or NULL. */
    const char *topic;       /* The topic under which the next findings are listed. */
    json_t *findings;
    unsigned problems, warnings;
};

/* Runs every check, and prints the findings. Returns 0, or a negative errno after logging it. */
int diagnosis_run(struct diagnosis *diagnosis, bool as_json);

/* The rest is for the files check_*.c. */

/* Adds a finding. `remedy` may be NULL. Returns the finding, or NULL if memory runs out. */
json_t *diagnosis_add(struct diagnosis *diagnosis, enum severity severity, const char *remedy,
                      const char *format, ...) PRINTF_LIKE(4);

void diagnosis_check_host(struct diagnosis *diagnosis);
void diagnosis_check_roles(struct diagnosis *diagnosis);
void diagnosis_check_rules(struct diagnosis *diagnosis);
void diagnosis_check_tunnels(struct diagnosis *diagnosis);
void diagnosis_check_port(struct diagnosis *diagnosis, const struct port_snapshot *port);
