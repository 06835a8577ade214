/* The suites of `fairverbs bench rpc`, `rma` and `swap`. */
#pragma once

#include "bench/harness/suite.h"

extern const struct suite rpc_suite, rma_suite, swap_suite;
