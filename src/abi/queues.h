/*
 * The memory of QPs, SRQs and CQs, which the library allocates and the engine maps. The library
 * produces WQEs and the engine consumes them. The engine produces CQEs and the library consumes
 * them. The producer writes every field of an entry.
 *
 * A ring has a power-of-two depth and free-running indices, and starts zeroed. There is no shared
 * producer index: entry `i` is valid once its first word, the stamp, is `i + 1`. The producer
 * stores the stamp last, with release order, and the consumer loads the stamp with acquire order.
 * Waiting for an entry and reading the entry therefore touch the same cache line.
 */
#pragma once

#include <assert.h>
#include <infiniband/verbs.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "abi/device_traits.h"
#include "base/util.h"

/* One process's private description of a shared ring. */
struct ring {
    uint8_t *entries;
    uint32_t mask;   /* The depth, less one. */
    uint32_t stride; /* Bytes from one entry to the next. */
};

static inline void *ring_entry(const struct ring *ring, uint32_t index)
{
    return ring->entries + (size_t)(index & ring->mask) * ring->stride;
}

static inline uint64_t ring_size(const struct ring *ring)
{
    return (uint64_t)(ring->mask + 1) * ring->stride;
}

/* Every kind of entry starts with its stamp. */
static inline _Atomic uint32_t *ring_stamp(const struct ring *ring, uint32_t index)
{
    return ring_entry(ring, index);
}

/* Hands a complete entry to the consumer. Pairs with ring_peek(). */
static inline void ring_publish(const struct ring *ring, uint32_t index)
{
    atomic_store_explicit(ring_stamp(ring, index), index + 1, memory_order_release);
}

/* Entry `index`, or NULL if it is not published yet. Pairs with ring_publish(). */
static inline void *ring_peek(const struct ring *ring, uint32_t index)
{
    uint32_t stamp = atomic_load_explicit(ring_stamp(ring, index), memory_order_acquire);

    return stamp == index + 1 ? ring_entry(ring, index) : NULL;
}

/*
 * The header of a send WQE. The SGEs follow the header, or the payload if IBV_SEND_INLINE is set.
 * Some requests also have a trailer, and give the last three fields other meanings:
 *
 *                trailer           remote_address   rkey      immediate
 *   datagram     struct route      QP number        Q_Key
 *   atomic       struct operands
 *   ATOMIC WRITE (none: the value is an inline payload)
 *   FLUSH        struct flush_scope
 *   bind         struct binding    first byte       new key   the region's lkey
 *   invalidate                                                the key
 */
struct send_wqe {
    uint32_t stamp;
    uint8_t opcode; /* enum ibv_wr_opcode */
    uint8_t flags;  /* enum ibv_send_flags; sq_sig_all is already applied. */
    uint16_t count; /* The number of SGEs, or of inline bytes. */
    uint64_t wr_id;
    uint64_t remote_address;
    uint32_t rkey;
    uint32_t immediate; /* In network order, as the program gave it. */
};

/*
 * The library copies a payload of up to this size when the request is posted. If the WQE has no
 * room for the copy, the library uses the WQE's payload slot, and sets both SEND_IN_SLOT and
 * IBV_SEND_INLINE.
 */
#define SMALL_PAYLOAD_BYTES 256
#define SEND_IN_SLOT 0x80

/*
 * The contents of an address handle. Each UD WQE has a copy, so the daemon keeps no address
 * handles, and the program may destroy a handle right after posting.
 */
struct route {
    union ibv_gid destination;
    uint32_t flow_label;
    uint32_t rate_mbps; /* Zero: no limit. */
    uint8_t source_index, hop_limit, traffic_class, service_level;
    /*
     * Whether the destination is on this host. The engine need not verify the claim: a tenant that
     * lies reaches nothing that another address would not reach.
     */
    uint8_t is_local;
};

/* The operands of an atomic request. */
struct operands {
    uint64_t compare_add, swap;
};

/* The bits of a memory window's key that a bind may choose. */
#define KEY_TAG_MASK 0xffU
/* The library and the engine each hash regions by the other bits, into this many buckets. */
#define KEY_BUCKETS 65536

/* The length and the access flags of a memory window's bind. */
struct binding {
    uint64_t size;
    uint32_t access;
};

/* Every WQE of an XRC QP ends in this. */
struct xrc_trailer {
    uint32_t srq_number;
    uint64_t other_trailer[2]; /* The place of the request's own trailer, if it has one. */
};

/*
 * A trailer occupies the last bytes of its ring entry. Only a route and an XRC trailer enlarge the
 * entry; the other trailers fit into space that their requests leave unused.
 */
#define send_wqe_trailer(ring, wqe, type) ((type *)((uintptr_t)(wqe) + (ring)->stride) - 1)

/* The header of a receive WQE. The SGEs follow the header. */
struct recv_wqe {
    uint32_t stamp;
    uint32_t count;
    uint64_t wr_id;
};

/*
 * A request on XRC reaches a context through an SRQ, and the context may have no handle of the QP.
 * So in CQEs and bounce requests, the SRQ's handle plus this offset stands for the QP's handle.
 */
#define XRC_HANDLE_OFFSET LIMIT_QPS

struct cqe {
    alignas(CACHE_LINE) uint32_t stamp;
    uint32_t qp_handle;
    uint64_t wr_id;
    /* When the request's last byte leaves the wire, to within one turn of the engine. */
    uint64_t time_ns;
    union {
        uint32_t wqe_index; /* Polling the CQE frees the work queue up to and including this WQE. */
        uint32_t qp_number; /* For a receive of an XRC SRQ. */
    };
    uint32_t size;
    uint32_t immediate;
    uint32_t source_qpn;
    /*
     * A sequence number in the ring of bounce requests. The library must finish all earlier bounce
     * requests before it returns this completion.
     */
    uint32_t bounce_seq;
    uint8_t status;      /* enum ibv_wc_status */
    uint8_t opcode;      /* enum ibv_wc_opcode. The IBV_WC_RECV bit is valid in an error CQE too. */
    uint8_t flags;       /* enum ibv_wc_flags */
    uint8_t packet_type; /* enum packet_type, or zero. */
};

/*
 * The start of a QP's memory. The send ring, the receive ring and the payload slots follow. The
 * engine writes every field.
 */
struct qp_page {
    /*
     * While it is set, the engine polls the send ring, and the library need not ring a doorbell.
     * The engine clears the flag, executes a fence, and checks the ring once more. Pairs with the
     * library's fence between storing a stamp and loading the flag.
     */
    alignas(CACHE_LINE) _Atomic uint32_t is_polled;
    /*
     * enum ibv_qp_state. The engine executes a fence after it stores a state other than RTS. Pairs
     * with the library's fence after posting a receive: either the library sees the error state and
     * rings the doorbell, or the engine's flush sees the WQE.
     */
    _Atomic uint32_t state;
    /*
     * Counts the peer's WRITEs that consume no receive. The engine stores it with release order
     * after the payload. Pairs with the acquire load in the library's ping-pong detection.
     */
    alignas(CACHE_LINE) _Atomic uint32_t writes_landed;
};

/* The start of an SRQ's memory. The ring of receive WQEs follows. */
struct srq_page {
    /*
     * The engine has copied every WQE before this index, so the library may reuse those entries.
     * The engine stores it with release order. Pairs with the library's acquire load.
     */
    alignas(CACHE_LINE) _Atomic uint32_t taken;
};

enum cq_arming {
    ARMED_FOR_SOLICITED = 1,
    ARMED_FOR_ANY = 2,
};

/* The start of a CQ's memory. The ring of CQEs follows. */
struct cq_page {
    /*
     * The index of the next CQE to poll. The library stores it with release order. Pairs with the
     * engine's acquire load, which the engine makes only when the ring seems full.
     */
    alignas(CACHE_LINE) _Atomic uint32_t polled;
    /*
     * Bits of enum cq_arming. The library sets them, executes a fence, and polls. Pairs with the
     * engine's fence between publishing a CQE and loading this word: either the poll finds the CQE,
     * or the engine raises the event. The side that raises the event clears the bits; after the
     * daemon's death that is the library.
     */
    alignas(CACHE_LINE) _Atomic uint32_t armed;
};

static_assert(sizeof(struct send_wqe) == 32 && sizeof(struct recv_wqe) == 16, "shared layout");
static_assert(sizeof(struct route) == 32 && sizeof(struct operands) == 16, "shared layout");
static_assert(sizeof(struct binding) == 16 && sizeof(struct srq_page) == 64, "shared layout");
static_assert(sizeof(struct cqe) == 64 && sizeof(struct ibv_sge) == 16, "shared layout");
static_assert(sizeof(struct qp_page) == 128 && sizeof(struct cq_page) == 128, "shared layout");

/*
 * If the CQ is armed for a completion of this kind, disarms the CQ and returns true. The caller
 * must have executed a full fence after publishing the completion.
 */
static inline bool cq_page_disarm(struct cq_page *page, bool solicited)
{
    uint32_t matching_bits = solicited ? ARMED_FOR_ANY | ARMED_FOR_SOLICITED : ARMED_FOR_ANY;

    return (atomic_load_explicit(&page->armed, memory_order_relaxed) & matching_bits) &&
           atomic_exchange(&page->armed, 0);
}

/* These three structs are one process's private pointers into the shared memory. */
struct qp_memory {
    struct qp_page *page;
    struct ring send, receive;
    struct ring slots; /* One payload slot for each entry of `send`. Slots have no stamps. */
};

struct srq_memory {
    struct srq_page *page;
    struct ring ring;
};

struct cq_memory {
    struct cq_page *page;
    struct ring ring;
};

/*
 * The library and the engine both compute the layout with these functions. The arithmetic cannot
 * overflow for capacities within abi/limits.h.
 */
bool qp_capacity_is_valid(const struct ibv_qp_cap *capacity, const struct device_traits *traits);
uint64_t qp_memory_size(enum ibv_qp_type type, const struct ibv_qp_cap *capacity);
struct qp_memory qp_memory_at(void *start, enum ibv_qp_type type,
                              const struct ibv_qp_cap *capacity);
bool srq_capacity_is_valid(uint32_t depth, uint32_t max_sges, const struct device_traits *traits);
uint64_t srq_memory_size(uint32_t depth, uint32_t max_sges);
struct srq_memory srq_memory_at(void *start, uint32_t depth, uint32_t max_sges);
uint64_t cq_memory_size(uint32_t depth);
struct cq_memory cq_memory_at(void *start, uint32_t depth);
