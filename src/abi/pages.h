/*
 * The shared pages through which a context and the engine notify each other, and the bounce buffer
 * through which they copy memory that the engine cannot reach.
 *
 * Several flags follow one pattern, which prevents lost wake-ups. The side that is about to sleep
 * sets its flag, executes a full barrier, and checks for work once more. The other side publishes
 * work, executes a full barrier, and reads the flag. At least one side sees the other's store.
 *
 * A tenant can write anything to its context page, so the daemon trusts no field of that page.
 */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "abi/limits.h"
#include "abi/queues.h"
#include "base/stopwatch.h"

/* Special values in place of the number of the engine's core. */
enum {
    /* Only as a setting: reserve the last allowed core while cores are scarce. */
    ENGINE_CPU_AUTO = -2,
    ENGINE_CPU_NONE = -1,
};

/*
 * The daemon has one such page, and writes every field. Tenants map the page read-only. The fields
 * other than `asleep` are hints, and need no ordering.
 */
struct engine_page {
    /*
     * Set while the engine sleeps. The library must then write to the context's eventfd after
     * posting. The engine's fence between setting the flag and its last scan for work pairs with
     * the library's barrier between a stamp or doorbell and its load of the flag.
     */
    alignas(CACHE_LINE) _Atomic uint32_t asleep;
    /* Set while polling threads may outnumber the cores, so that an idle poller must yield. */
    alignas(CACHE_LINE) _Atomic uint32_t is_oversubscribed;
    /* The core that the engine has reserved, which pollers should avoid; or ENGINE_CPU_NONE. */
    _Atomic int32_t reserved_cpu;
    /* The core on which the engine was last idle. */
    _Atomic int32_t current_cpu;
    /* The engine's copy speed for large messages; at least 1. */
    uint32_t bytes_per_ns;
};

/*
 * A context's doorbells are a bitmap that is indexed by QP handle. The bit after the last QP's
 * announces completed bounce requests. Each bit of `doorbell_groups` covers DOORBELL_GROUP_WORDS
 * words of the bitmap.
 */
#define DOORBELL_BOUNCE_RING LIMIT_QPS
#define DOORBELL_WORDS ((LIMIT_QPS + 1) / 64)
#define DOORBELL_GROUP_WORDS (DOORBELL_WORDS / 64)

/*
 * A context starts with the small bounce buffer in its page. The large buffer is a separate memfd,
 * which the library adds once the small buffer has been full, so an idle context costs little
 * memory. In a bounce request's `offset`, the large buffer follows the small buffer.
 */
#define BOUNCE_BLOCK_SIZE 4096
#define SMALL_BOUNCE_BLOCKS 16
#define SMALL_BOUNCE_BYTES ((uint64_t)SMALL_BOUNCE_BLOCKS * BOUNCE_BLOCK_SIZE)
#define BOUNCE_BLOCKS 256
#define LARGE_BOUNCE_BYTES ((uint64_t)BOUNCE_BLOCKS * BOUNCE_BLOCK_SIZE)

enum bounce_kind {
    BOUNCE_OUT,              /* From the tenant's memory to the bounce buffer. */
    BOUNCE_IN,               /* From the bounce buffer to the tenant's memory. */
    BOUNCE_IN_LAST_OF_WRITE, /* Like BOUNCE_IN, but the last byte becomes visible last. */
    /*
     * Fetch-and-add, compare-and-swap, and the swap of an ATOMIC WRITE. The bounce buffer holds a
     * struct operands, which the library overwrites with the word's original value.
     */
    BOUNCE_FETCH_ADD,
    BOUNCE_COMPARE_SWAP,
    BOUNCE_SWAP,
    /* Several whole WRITEs. The block holds a struct write_list and then the packed payloads. */
    BOUNCE_IN_LIST,
};

static inline bool bounce_is_atomic(enum bounce_kind kind)
{
    return kind == BOUNCE_FETCH_ADD || kind == BOUNCE_COMPARE_SWAP || kind == BOUNCE_SWAP;
}

/*
 * Executes an atomic, and returns the word's original value. It uses the CPU's atomic instructions,
 * so it is atomic for every process that maps the word.
 */
static inline uint64_t operands_apply(const struct operands *operands, enum bounce_kind kind,
                                      _Atomic uint64_t *word)
{
    uint64_t original = operands->compare_add;

    if (kind == BOUNCE_FETCH_ADD)
        return atomic_fetch_add(word, operands->compare_add);
    if (kind == BOUNCE_SWAP)
        return atomic_exchange(word, operands->swap);
    atomic_compare_exchange_strong(word, &original, operands->swap);
    return original;
}

#define WRITE_LIST_LENGTH 63

/* The destinations of a BOUNCE_IN_LIST. The engine fills in the list. */
struct write_list {
    alignas(16) uint32_t count;
    uint32_t landed; /* If the request fails, the library stores how many WRITEs it has placed. */
    struct {
        uint64_t address, size;
    } writes[WRITE_LIST_LENGTH];
};

/*
 * A bounce request: the engine asks the library to copy between the tenant's memory and the bounce
 * buffer. The engine writes every field, and the library then changes only `failed`.
 */
struct bounce_request {
    uint64_t address; /* In the tenant's address space. */
    uint32_t size;
    uint32_t qp_handle;
    uint32_t mr_handle;
    uint32_t offset; /* Into the bounce buffer. */
    uint8_t kind;    /* enum bounce_kind */
    uint8_t failed;  /* The library sets it if the copy fails. */
    uint8_t padding[6];
};

#define STAGED_ONLY_SLOTS 2048

/*
 * Keeps the engine's kernel copies away from pages whose mapping is about to change.
 *
 * The engine makes `sequence` odd, reads `is_paused` and `staged_only`, copies if they allow it,
 * and makes `sequence` even with release order. The library sets `is_paused` or raises a count in
 * `staged_only`, reads `sequence`, and waits for an odd value to change. The first store and the
 * loads of each side are sequentially consistent, so either the engine sees the flag, or the
 * library sees the copy in progress and waits for its end.
 */
struct kernel_copy_interlock {
    alignas(CACHE_LINE) _Atomic uint32_t sequence; /* The engine writes it. */
    /*
     * Every kernel copy accesses this byte first, at its address in the tenant. If the tenant has
     * called exec, that address is no longer mapped, and the copy stops.
     */
    uint8_t probe;
    /*
     * The daemon writes a random number here and reads it back with process_vm_readv(), to verify
     * the tenant's pid and the page's address.
     */
    uint64_t cookie;
    /* The library sets it to stop all kernel copies, and all mapped access to on-demand regions. */
    alignas(CACHE_LINE) _Atomic uint32_t is_paused;
    /*
     * Indexed by region handle, modulo the size. The library counts here each region whose pages
     * are changing or lost. While a count is not zero, every access to the regions of that index
     * becomes a bounce request, which the library can check.
     */
    alignas(CACHE_LINE) _Atomic uint16_t staged_only[STAGED_ONLY_SLOTS];
};

#define BUSY_REGION_SLOTS 256

/* The events that wake a sleeping poller early. */
enum wake_reason {
    WAKE_ON_WORK = 1,  /* A receive has completed, or a bounce request is pending. */
    WAKE_ON_WRITE = 2, /* A peer's WRITE has been placed. */
};

/* Each context has one such page. The library allocates the page, and the engine maps it. */
struct context_page {
    /*
     * The library sets a doorbell's bit and then its group's bit. The engine clears the group's bit
     * and then the doorbell's, so no doorbell is lost. Both sides use sequentially consistent
     * read-modify-write operations.
     */
    alignas(CACHE_LINE) _Atomic uint64_t doorbell_groups;
    alignas(CACHE_LINE) _Atomic uint64_t doorbells[DOORBELL_WORDS];

    /*
     * A futex. A poller stores bits of enum wake_reason before it sleeps, and zero afterwards. The
     * engine stores zero and wakes the poller when such an event occurs. The engine executes no
     * fence, so a wake-up can be missed; the sleep has a short timeout.
     */
    alignas(CACHE_LINE) _Atomic uint32_t poller_sleep;
    /* A hint. The library sets it while a thread polls on the engine's core. */
    _Atomic uint32_t polls_beside_engine;

    /*
     * The producer's sequence number in `bounce_ring`; it runs freely. The engine
     * stores it with release order after it has written the requests and their data. Pairs with the
     * library's acquire load.
     */
    alignas(CACHE_LINE) _Atomic uint32_t bounce_posted_seq;
    /*
     * The consumer's sequence number. The library stores it with release order after it has written
     * the results. Pairs with the engine's acquire load.
     */
    alignas(CACHE_LINE) _Atomic uint32_t bounce_done_seq;
    /*
     * A hint. The library sets it if a polling thread served the last requests. That thread will
     * probably serve the next too, so the engine does not wake the context thread at once.
     */
    _Atomic uint32_t poller_serves_bounce_ring;
    /*
     * The library's context thread sets it, checks `bounce_posted_seq` once more, and sleeps. Pairs
     * with the engine's fence between storing `bounce_posted_seq` and loading this flag. Both sides
     * clear the flag by an exchange. If the engine clears it, the engine wakes the thread.
     */
    alignas(CACHE_LINE) _Atomic uint32_t context_thread_asleep;

    /*
     * The engine writes this field and the next, for injected faults. A bit for each enum
     * fault_verb: the library must send REQUEST_CHECK_FAULT before each call of such a verb.
     */
    alignas(CACHE_LINE) _Atomic uint32_t fault_verbs;
    _Atomic uint32_t port_is_down;

    /*
     * A ring with the handles of regions that have had enough traffic to be worth mapping. The
     * engine stores a handle and then the count, and the library loads the count and then the
     * handles, all sequentially consistent. The engine may overwrite handles that are unread.
     */
    _Atomic uint32_t busy_regions_posted;
    _Atomic uint32_t busy_regions[BUSY_REGION_SLOTS];
    /* The engine sets it, once, when the small bounce buffer is full. The library clears it. */
    _Atomic uint32_t wants_large_bounce;

    /* The library adds samples, and the daemon reads them for reports, with no ordering. */
    alignas(CACHE_LINE) struct latencies latencies;

    struct kernel_copy_interlock interlock;

    /* The bounce requests, indexed by sequence number modulo its size. */
    alignas(CACHE_LINE) struct bounce_request bounce_ring[BOUNCE_BLOCKS];
    /*
     * Only the library uses this block. It packs small copies here, so that one preadv() of the
     * page's memfd scatters them all.
     */
    alignas(BOUNCE_BLOCK_SIZE) uint8_t packed[BOUNCE_BLOCK_SIZE];
    /* The engine writes the data of inward copies, and the library the data of outward copies. */
    uint8_t small_bounce[SMALL_BOUNCE_BYTES];
};

static_assert(sizeof(struct bounce_request) == 32 && sizeof(struct write_list) == KIB,
              "shared layout");
static_assert(sizeof(struct context_page) == 92 * KIB, "shared layout");
static_assert(LIMIT_MRS / STAGED_ONLY_SLOTS < UINT16_MAX / 2, "no count can overflow");

/* Returns the bytes at a bounce request's offset. `large_bounce` may be NULL until it is added. */
static inline uint8_t *bounce_at(struct context_page *page, uint8_t *large_bounce, uint32_t offset)
{
    return offset < SMALL_BOUNCE_BYTES ? page->small_bounce + offset
                                       : large_bounce + (offset - SMALL_BOUNCE_BYTES);
}

/*
 * An event that the daemon sends on a completion channel's socket, or on a context's socket for
 * asynchronous events.
 */
struct event_message {
    uint32_t type;   /* enum ibv_event_type; unused on a channel. */
    uint32_t handle; /* Of the CQ, QP or SRQ. */
};
