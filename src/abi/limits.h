/* What a software device offers. The library reports these and the daemon enforces them. */
#pragma once

#include "base/util.h"

#define LIMIT_DEVICES 16
#define LIMIT_PORTS 64     /* Those of real devices too. */
#define LIMIT_NAME_SIZE 64 /* With the terminating zero. */
#define LIMIT_WEIGHT 1000
#define LIMIT_CHUNK_BYTES GIB
#define LIMIT_QP_MESSAGES_PER_S 1000000000

/* For each context. */
#define LIMIT_PDS 65536
#define LIMIT_MRS 1048576 /* Regions and windows together. */
#define LIMIT_CQS 65536
#define LIMIT_QPS 65535
#define LIMIT_SRQS 65536
#define LIMIT_CHANNELS 1024
#define LIMIT_SEGMENTS 4096

#define LIMIT_QUEUE_DEPTH 32768
#define LIMIT_CQ_DEPTH 4194304
#define LIMIT_SGES 32
#define LIMIT_INLINE_BYTES 992
#define LIMIT_MESSAGE_BYTES (2 * GIB)
#define LIMIT_DATAGRAM_BYTES 4096
#define LIMIT_READS 16
#define LIMIT_SEGMENT_BYTES (1024 * GIB)
#define LIMIT_REGION_BYTES (UINT64_C(1) << 47) /* A process's address space. */
#define LIMIT_GIDS 16

/* For each account, on each port. */
#define LIMIT_CAPTURES 4

/* For the daemon. An account may hold as many of each as are left, so half at most. */
#define LIMIT_GROUPS 512
#define LIMIT_GROUP_MEMBERS 128

#define DSCP_COUNT 64
#define SL_COUNT 16
