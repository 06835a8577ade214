/* The verbs that the gate wraps, as the device below it has them: ours or the system's. */
#pragma once

#include "tenant/verbs/soft.h"
#include "tenant/verbs/system.h"

#define DRIVER(context, name) (soft_owns((context)->device) ? soft_##name : SYSTEM(ibv_##name))
