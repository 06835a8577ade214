/* The suite of `fairverbs bench sharing`, which repeats the evaluation of PeRF (USENIX ATC 2024).
 */
#pragma once

#include "bench/harness/suite.h"

const struct suite *sharing_suite(void);
