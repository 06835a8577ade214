/* The benchmarks of the libraries. */
#pragma once

#include "bench/harness/suite.h"

extern const struct suite rpc_suite, rma_suite, swap_suite;
