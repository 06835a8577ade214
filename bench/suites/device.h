/* The cases of `fairverbs bench device`: fv0's speed and its isolation. */
#pragma once

#include "bench/harness/suite.h"

const struct suite *device_suite(void);
