/* The verbs that the gate wraps, as the device below it has them: ours or the system's. */
#pragma once

#include "tenant/common/system.h"
#include "tenant/fv0/core/soft.h"

#define PROVIDER(context, name) (soft_owns((context)->device) ? soft_##name : SYSTEM(ibv_##name))
