/* The benchmarks of the libraries. */
#pragma once

#include "tools/bench/suite.h"

extern const struct suite rpc_suite, rma_suite;
