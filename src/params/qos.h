/* Parses, checks and formats the traffic class settings of a software port. */
#pragma once

#include <stdbool.h>

#include "abi/qos.h"
#include "base/log.h"

extern const char *const qos_keys[QOS_SETTING_COUNT];
extern const char *const qos_trust_names[2], *const qos_algorithm_names[3];

/* Every priority is in class 0, so that no DSCP or service level gains a tenant anything. */
struct qos qos_default(void);

/* Adds a user's text to an edit. Returns 0, or -EINVAL with the form that was expected. */
int qos_edit_parse(struct qos_edit *edit, enum qos_setting setting, const char *text,
                   struct reason *reason);

/* For the daemon, which trusts no field. */
bool qos_edit_is_valid(const struct qos_edit *edit);

void qos_apply(struct qos *qos, const struct qos_edit *edit);

/* Makes `edit` do what it did, and then what `later` does. */
void qos_edit_extend(struct qos_edit *edit, const struct qos_edit *later);

/* Whether the settings agree with each other. Returns 0, or -EINVAL with the cause. */
int qos_check(const struct qos *qos, struct reason *reason);

/* The same, for what `edit` has just made them. It must also give no share that would be ignored.
 */
int qos_check_edit(const struct qos *qos, const struct qos_edit *edit, struct reason *reason);

struct qos_text {
    char text[QOS_CLASSES * 24];
};

/* As a user would write it. Not for `dscp2prio`, which takes a text for each entry. */
struct qos_text qos_format(const struct qos *qos, enum qos_setting setting);
