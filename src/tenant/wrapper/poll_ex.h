/* HDR */
#pragma once

#include "tenant/wrapper/cq.h"

void gated_cq_patch_extended(struct gated_cq *cq);
