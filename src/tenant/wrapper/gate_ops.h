/*
 * Implements struct gate_ops on a verbs device. The gate calls these functions under its
 * `lock`, on a program's thread or the progress thread.
 */
#pragma once

#include "tenant/wrapper/cq.h"

extern const struct gate_ops gated_gate_ops;

/*
 * Flushes a request into the program's CQ. The provider's own arming then decides whether an event
 * is raised, so the one-shot rule holds exactly. Returns false if the CQ has no notification QP, or
 * if that QP refuses. The CQ must be locked.
 */
bool gated_flush_notification(struct gated_cq *cq);
