/* Finds the pod that holds some units, and the binding that the pod should have. */
#pragma once

#include "config/binding_file.h"
#include "tools/kubernetes/agent.h"

#define POD_UID_SIZE 37

struct pod {
    char uid[POD_UID_SIZE];
    /* The account is the namespace, and the weight is the number of units. The id is zero. */
    struct binding_file binding;
};

/* Fills in the uid, the cgroup and the weight. Returns 0, or a negative errno with the cause. */
int pod_find(struct pod *pod, const struct agent_settings *settings, const char *unit_id,
             struct reason *reason);

/*
 * Adds the names and the annotations. Returns 0, -EINVAL for a bad annotation, or -EIO if the API
 * server cannot give the pod.
 */
int pod_describe(struct pod *pod, const struct agent_settings *settings, struct reason *reason);

/* The kubelet removes a pod's cgroup once the pod's last container has ended for good. */
bool pod_has_ended(const struct agent_settings *settings, const char *cgroup);
