/*
 * Implements struct gate_ops on a verbs device. The gate calls these functions under the context's
 * `lock`, on a program's thread or the progress thread.
 */
#pragma once

#include "tenant/gate/gate.h"

extern const struct gate_ops gated_gate_ops;
