/*
 * The perftest runs that the demo and the benchmarks share, as initializers of a struct workload.
 */
#pragma once

#include "base/util.h"

#define GBIT UINT64_C(1000000000)

/* `verb` is "write", "read" or "send". */
#define BULK(verb) .program = "ib_" verb "_bw", .size_bytes = MIB
#define RATE(verb) .program = "ib_" verb "_bw", .size_bytes = 16, .list_length = 32
#define LATENCY(verb) .program = "ib_" verb "_lat", .size_bytes = 16, .iterations = 200000

/* Fewer round trips, for a probe that is staged or waits behind whole bulk messages. */
#define SLOW_LATENCY(verb) .program = "ib_" verb "_lat", .size_bytes = 16, .iterations = 20000

/* An initializer of a struct port_setup, for a port that is the bottleneck on any machine. */
#define SLOW_PORT(mode) .isolation = (mode), .profile = TESTBED_SLOW_PROFILE

/* Probes for TESTBED_SLOW_PROFILE. Without isolation, a round trip there can take 17 ms. */
#define MODELLED_LATENCY(verb) .program = "ib_" verb "_lat", .size_bytes = 16, .iterations = 3000
#define MODELLED_SLOW_LATENCY(verb) \
    .program = "ib_" verb "_lat", .size_bytes = 16, .iterations = 150
