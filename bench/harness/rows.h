/* Initializers of a struct row_spec that several suites use: a name, a figure and a baseline. */
#pragma once

#define MEDIAN_TO_ALONE "median", QUANTITY_MEDIAN, QUANTITY_MEDIAN_ALONE
#define P99_TO_ALONE "p99", QUANTITY_P99, QUANTITY_P99_ALONE
#define BULK_TO_ALONE "bulk", QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_ALONE
#define SHARE_TO_RIVAL(name) name, QUANTITY_BANDWIDTH, QUANTITY_RIVAL_BANDWIDTH
#define TOTAL_TO_LINK "together", QUANTITY_TOTAL_BANDWIDTH, QUANTITY_LINK_RATE

#define NO_TARGET .at_least = 0
