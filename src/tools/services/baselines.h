/* What the device does with no protocol on it. Errors are as in child.h. */
#pragma once

#include "tools/bench/scenario.h"

/* Each finds its QUANTITY_RAW_*: the better of stock perftest and our own echo, where both can. */
int baseline_round_trip(struct trial *trial, uint32_t size_bytes);
int baseline_bandwidth(struct trial *trial);
