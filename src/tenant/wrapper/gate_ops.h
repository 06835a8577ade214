/* HDR */
#pragma once

#include "tenant/gate/gate.h"

extern const struct gate_ops gated_gate_ops;
