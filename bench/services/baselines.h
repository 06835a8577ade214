/* What the device and the cipher do with no protocol on them. Errors are as in child.h. */
#pragma once

#include "bench/harness/scenario.h"

/* Each finds its QUANTITY_RAW_*: the better of stock perftest and our own echo, where both can. */
int baseline_round_trip(struct trial *trial, uint32_t size_bytes);
int baseline_bandwidth(struct trial *trial);

/*
 * Finds QUANTITY_CIPHER_BANDWIDTH: one core's AES-128-GCM, as `openssl speed` measures it for 4
 * KiB. It is halved where the engine leaves only one core for both ends.
 */
int baseline_cipher(struct trial *trial);
