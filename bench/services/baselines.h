/*
 * Baselines for the libraries: the device and the cipher with no protocol on top. A function that
 * fails has logged the cause, and returns a negative errno.
 */
#pragma once

#include "bench/harness/scenario.h"

/* Measures QUANTITY_RAW_MEDIAN: the faster UD round trip of ib_send_lat and our own echo. */
int baseline_round_trip(struct trial *trial, uint32_t size_bytes);
/*
 * Measures QUANTITY_YIELD_MEDIAN: the round trip of two processes that share a core, and do nothing
 * but yield to each other. No call between two ends on one core can be faster.
 */
int baseline_yields(struct trial *trial);
/* Measures QUANTITY_RAW_BANDWIDTH with ib_send_bw over UD. */
int baseline_bandwidth(struct trial *trial);

/*
 * Measures QUANTITY_CIPHER_BANDWIDTH: one core's AES-128-GCM on messages of 4 KiB, from the
 * library that RMA uses. With two cores or fewer it is halved, because the engine leaves one core
 * for both ends.
 */
int baseline_cipher(struct trial *trial);
