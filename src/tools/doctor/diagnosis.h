/* What `doctor` finds: facts, and problems with their remedies. */
#pragma once

#include "tools/inspect/host_snapshot.h"

enum severity {
    SEVERITY_OK,
    SEVERITY_NOTE,
    SEVERITY_WARNING, /* Programs run, but worse than they could or not all under isolation. */
    SEVERITY_PROBLEM,
};

struct checkup {
    const struct watch *watch;
    const struct reading *reading;
    bool has_private_daemon; /* None ran, and one was started for the checkup. */
    json_t *networks;        /* The daemon's answer to NETWORK_SHOW, or NULL. */
    const char *topic;       /* Of the next findings. */
    json_t *findings;
    unsigned problems, warnings;
};

/* Checks everything, and prints the findings. Returns 0, or a negative errno having said why. */
int checkup_run(struct checkup *checkup, bool as_json);

/* The rest is for the checks. */

/* `remedy` is NULL for a mere fact. Returns the finding, or NULL. */
json_t *checkup_add(struct checkup *checkup, enum severity severity, const char *remedy,
                    const char *format, ...) PRINTF_LIKE(4);

void checkup_host(struct checkup *checkup);
void checkup_rules(struct checkup *checkup);
void checkup_tunnels(struct checkup *checkup);
void checkup_port(struct checkup *checkup, const struct seen_port *port);
