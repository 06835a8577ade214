/* The memory through which a context and the engine get each other's attention. */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "abi/limits.h"
#include "base/stopwatch.h"

/* In place of the number of the engine's core. */
enum {
    ENGINE_CPU_AUTO = -2, /* As a setting: the last core that it may use, while cores are short. */
    ENGINE_CPU_NONE = -1,
};

/* One for the daemon. Tenants can only read it. */
struct engine_page {
    /* Set while the engine sleeps: after a doorbell, write to the context's eventfd too. */
    alignas(CACHE_LINE) _Atomic uint32_t asleep;
    /* Set while pollers may outnumber the cores, so that waiting must give the core away. */
    alignas(CACHE_LINE) _Atomic uint32_t crowded;
    /* The core that the engine keeps for itself, or ENGINE_CPU_NONE. */
    _Atomic int32_t reserved_cpu;
    /* Where the engine was when it was last idle. */
    _Atomic int32_t current_cpu;
    /* How fast the engine copies large messages; at least 1. */
    uint32_t bytes_per_ns;
};

/* A doorbell is a bit: a QP's handle, or the one after the last. */
#define DOORBELL_COPIES LIMIT_QPS
#define DOORBELL_WORDS ((LIMIT_QPS + 1) / 64)
#define DOORBELL_GROUP_WORDS (DOORBELL_WORDS / 64)

#define BOUNCE_BLOCK_SIZE 4096
#define BOUNCE_BLOCKS 256

enum copy_kind {
    COPY_OUT,              /* From the tenant's memory to the bounce buffer. */
    COPY_IN,               /* The other way. */
    COPY_IN_LAST_OF_WRITE, /* The same, with the last byte landing last. */
    /* Atomics: the bounce buffer has struct operands, and gets what the word held. */
    COPY_ADDING,
    COPY_SWAPPING,
    /* Whole WRITEs, end to end. The block starts with a struct write_list, which says where to. */
    COPY_IN_LIST,
};

#define WRITE_LIST_LENGTH 63

struct write_list {
    alignas(16) uint32_t count;
    uint32_t landed; /* The library's answer, if it says that the copy has failed. */
    struct {
        uint64_t address, size;
    } writes[WRITE_LIST_LENGTH];
};

/* The engine asks the tenant to copy between its own memory and the bounce buffer. */
struct copy_request {
    uint64_t address;
    uint32_t size;
    uint32_t qp_handle;
    uint32_t mr_handle;
    uint32_t offset; /* Into the bounce buffer. */
    uint8_t kind;    /* enum copy_kind */
    uint8_t failed;  /* The library's answer. */
    uint8_t padding[6];
};

/*
 * How the library keeps the engine's kernel copies away from pages that are about to change. The
 * engine makes `sequence` odd, and then reads the other fields. The library writes those fields,
 * and then waits for an odd `sequence` to change. Both use sequentially consistent accesses.
 */
struct kernel_copy_interlock {
    alignas(CACHE_LINE) _Atomic uint32_t sequence; /* Odd while the engine is in a kernel copy. */
    uint8_t probe;   /* Every kernel copy starts with this byte, at the tenant's address for it. */
    uint64_t cookie; /* The daemon reads it back through the kernel, to be sure of the process. */
    alignas(CACHE_LINE) _Atomic uint32_t is_paused;
    /* A bit for each region, by its handle, whose every access the library must check. */
    alignas(CACHE_LINE) _Atomic uint64_t staged_only[LIMIT_MRS / 64];
};

#define BUSY_REGION_SLOTS 256

/* What ends a poller's nap early. */
enum nap_reason {
    NAP_UNTIL_WORK = 1,  /* A receive has completed, or a copy is wanted. */
    NAP_UNTIL_WRITE = 2, /* A peer's WRITE has landed. */
};

/* One for each context. */
struct context_page {
    /* The library sets a doorbell, then its group. The engine clears them in the other order. */
    alignas(CACHE_LINE) _Atomic uint64_t doorbell_groups;
    alignas(CACHE_LINE) _Atomic uint64_t doorbells[DOORBELL_WORDS];

    /* A futex. A poller sets bits of enum nap_reason, and the engine clears them to wake it. */
    alignas(CACHE_LINE) _Atomic uint32_t napping;
    /* The library sets it while a thread polls on the engine's core. */
    _Atomic uint32_t polls_beside_engine;

    /* Free-running tickets into `copies`, each stored with release order by its one writer. */
    alignas(CACHE_LINE) _Atomic uint32_t copies_posted;
    alignas(CACHE_LINE) _Atomic uint32_t copies_done;
    /* Whether the last copies were made by a polling thread, which will likely make the next. */
    _Atomic uint32_t poller_copies;
    /* The library's thread sets it before it sleeps, and the engine clears it to wake it. */
    alignas(CACHE_LINE) _Atomic uint32_t copier_asleep;

    /* The engine's. A bit for each enum faulty_verb whose calls it must be asked about. */
    alignas(CACHE_LINE) _Atomic uint32_t faulty_verbs;
    _Atomic uint32_t port_is_down;

    /* The engine names regions that would repay being mapped, and may overwrite unread names. */
    _Atomic uint32_t busy_regions_posted;
    _Atomic uint32_t busy_regions[BUSY_REGION_SLOTS];

    /* The library's. */
    alignas(CACHE_LINE) struct latencies latencies;

    struct kernel_copy_interlock interlock;

    alignas(CACHE_LINE) struct copy_request copies[BOUNCE_BLOCKS];
    /* The library packs small copies here, so that one read of this file scatters them all. */
    alignas(BOUNCE_BLOCK_SIZE) uint8_t packed[BOUNCE_BLOCK_SIZE];
    uint8_t bounce[BOUNCE_BLOCKS * BOUNCE_BLOCK_SIZE];
};

static_assert(sizeof(struct copy_request) == 32 && sizeof(struct write_list) == KIB,
              "shared layout");
static_assert(sizeof(struct context_page) == MIB + 152 * KIB, "shared layout");

/* One message on a completion channel's socket, or on a context's asynchronous one. */
struct event_message {
    uint32_t type;   /* enum ibv_event_type; unused on a channel. */
    uint32_t handle; /* Of the CQ, QP or SRQ. */
};
