/* Parses, checks and formats the traffic classes of a software port. The functions are pure. */
#pragma once

#include <stdbool.h>

#include "abi/qos.h"
#include "base/log.h"

extern const char *const qos_keys[QOS_SETTING_COUNT];
extern const char *const qos_trust_names[2], *const qos_algorithm_names[3];

/* By default every priority is in class 0, so no DSCP or service level favours a tenant. */
struct qos qos_default(void);

/* Parses one setting into the edit. Returns 0, or -EINVAL with the form that was expected. */
int qos_edit_parse(struct qos_edit *edit, enum qos_setting setting, const char *text,
                   struct reason *reason);

/* Checks every field of an edit that a client has sent. */
bool qos_edit_is_valid(const struct qos_edit *edit);

void qos_apply(struct qos *qos, const struct qos_edit *edit);

/* Merges `later` into `edit`. Where both change a setting, `later` wins. */
void qos_edit_extend(struct qos_edit *edit, const struct qos_edit *later);

/* Whether the settings agree with each other. Returns 0, or -EINVAL with the cause. */
int qos_check(const struct qos *qos, struct reason *reason);

/*
 * Like qos_check(), for settings to which `edit` has just been applied. It also refuses an edit
 * that gives a bandwidth share to a class that is not ETS.
 */
int qos_check_edit(const struct qos *qos, const struct qos_edit *edit, struct reason *reason);

struct qos_text {
    char text[QOS_CLASSES * 24];
};

/*
 * Formats a setting as a user would write it. It does not support `dscp2prio`, which needs one text
 * for each entry.
 */
struct qos_text qos_format(const struct qos *qos, enum qos_setting setting);
