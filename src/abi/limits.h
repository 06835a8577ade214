/*
 * The limits of the daemon and its software devices. The library reports the limits to programs,
 * and the daemon enforces them.
 */
#pragma once

#include "base/util.h"

#define LIMIT_DEVICES 16
#define LIMIT_PORTS 64     /* Software and real ports together. */
#define LIMIT_NAME_SIZE 64 /* With the terminating zero. */
#define LIMIT_WEIGHT 1000
#define LIMIT_CHUNK_BYTES GIB
#define LIMIT_QP_MESSAGES_PER_S 1000000000

/* For each context. */
#define LIMIT_PDS 65536
#define LIMIT_MRS 1048576 /* Memory regions and memory windows together. */
#define LIMIT_CQS 65536
#define LIMIT_QPS 65535
#define LIMIT_SRQS 65536
#define LIMIT_XRCDS 1024
/* Completion channels. */
#define LIMIT_CHANNELS 65536
/* Memory segments that are shared with the daemon. */
#define LIMIT_SEGMENTS 4096

#define LIMIT_QUEUE_DEPTH 32768
#define LIMIT_CQ_DEPTH 4194304
#define LIMIT_SGES 32
#define LIMIT_INLINE_BYTES 992
#define LIMIT_MESSAGE_BYTES (2 * GIB)
#define LIMIT_DATAGRAM_BYTES 4096
#define LIMIT_READS 128 /* Outstanding READs and atomics of one QP. */
#define LIMIT_SEGMENT_BYTES (1024 * GIB)
#define LIMIT_REGION_BYTES (UINT64_C(1) << 47) /* The size of a process's address space. */
#define LIMIT_GIDS 16
/* The handles of one XRC receive QP. The engine raises each of the QP's events on all of them. */
#define LIMIT_QP_HOLDERS 1024

/* Concurrent packet captures, for each account on each port. */
#define LIMIT_CAPTURES 4

/*
 * Multicast groups in the daemon, and QPs in one group. An account may hold no more than remain
 * free, which is half at most.
 */
#define LIMIT_GROUPS 512
#define LIMIT_GROUP_MEMBERS 128

#define DSCP_COUNT 64
#define SL_COUNT 16
