/* The cases of `fairverbs bench device` that measure the gate. */
#pragma once

#include "bench/harness/suite.h"

#define GATE_MAX_CASES 64

/* Fills `cases`, which has room for GATE_MAX_CASES. Returns how many there are. */
size_t gate_cases_list(struct bench_case *cases);
