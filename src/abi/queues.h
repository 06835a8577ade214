/*
 * The memory of QPs, SRQs and CQs, which the library allocates and the engine maps.
 *
 * A ring has a power-of-two depth and free-running indices, and shares no cursor: entry `i` is
 * valid once its stamp is `i + 1`. The producer writes the stamp last, with release order, so a
 * consumer that waits for an entry touches one cache line. Rings start zeroed.
 */
#pragma once

#include <assert.h>
#include <infiniband/verbs.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "abi/device_traits.h"
#include "base/util.h"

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
 * SGEs follow it or, with IBV_SEND_INLINE, the payload. Some requests have a trailer too, and give
 * the last three fields other meanings:
 *
 *                trailer           remote_address   rkey      immediate
 *   datagram     struct route      QP number        Q_Key
 *   atomic       struct operands
 *   bind         struct binding    first byte       new key   the region's lkey
 *   invalidate                                                the key
 */
struct send_wqe {
    uint32_t stamp;
    uint8_t opcode; /* enum ibv_wr_opcode */
    uint8_t flags;  /* enum ibv_send_flags; sq_sig_all is already applied. */
    uint16_t count; /* SGEs, or inline bytes. */
    uint64_t wr_id;
    uint64_t remote_address;
    uint32_t rkey;
    uint32_t immediate; /* In network order, as the program gave it. */
};

/*
 * The library copies a payload of up to this size as it is posted. If the entry has no room for the
 * copy, the copy goes into the entry's payload slot, and the entry gets both SEND_IN_SLOT and
 * IBV_SEND_INLINE.
 */
#define SMALL_PAYLOAD_BYTES 256
#define SEND_IN_SLOT 0x80

/* An address handle's contents. Each datagram has a copy, so the handle may go once it is posted.
 */
struct route {
    union ibv_gid destination;
    uint32_t flow_label;
    uint32_t rate_mbps; /* Zero: no limit. */
    uint8_t source_index, hop_limit, traffic_class, service_level;
    uint8_t is_local; /* A tenant that lies gains nothing that another address would not give. */
};

struct operands {
    uint64_t compare_add, swap;
};

/* With the processor's own instructions, so it is atomic for all who map the word. Returns what was
 * there. */
static inline uint64_t operands_apply(const struct operands *operands, bool adds,
                                      _Atomic uint64_t *word)
{
    uint64_t original = operands->compare_add;

    if (adds)
        return atomic_fetch_add(word, operands->compare_add);
    atomic_compare_exchange_strong(word, &original, operands->swap);
    return original;
}

/* The part of a window's key that a bind may choose. */
#define KEY_TAG_MASK 0xffU
/* Both sides find a region by the rest of its key, in so many chains. */
#define KEY_BUCKETS 65536

struct binding {
    uint64_t size;
    uint32_t access;
};

/* A trailer ends where its entry does. Only a route needs room of its own there. */
#define send_wqe_trailer(ring, wqe, type) ((type *)((uintptr_t)(wqe) + (ring)->stride) - 1)

/* SGEs follow it. */
struct recv_wqe {
    uint32_t stamp;
    uint32_t count;
    uint64_t wr_id;
};

struct cqe {
    alignas(CACHE_LINE) uint32_t stamp;
    uint32_t qp_handle;
    uint64_t wr_id;
    uint64_t time_ns;   /* When its last byte leaves the wire, to within a turn of the engine. */
    uint32_t wqe_index; /* Polling frees the ring up to and including this entry. */
    uint32_t size;
    uint32_t immediate;
    uint32_t source_qpn;
    uint32_t copy_ticket; /* The staged copies before this one must be done before it is seen. */
    uint8_t status;       /* enum ibv_wc_status */
    uint8_t opcode;       /* enum ibv_wc_opcode; IBV_WC_RECV is right in error entries too. */
    uint8_t flags;        /* enum ibv_wc_flags */
    uint8_t packet_type;  /* enum packet_type, or zero. */
};

/* The send ring follows it, then the receive ring and the payload slots. The engine writes every
 * field. */
struct qp_page {
    /* While set, the engine finds new send WQEs with no doorbell. */
    alignas(CACHE_LINE) _Atomic uint32_t watched;
    _Atomic uint32_t state; /* enum ibv_qp_state */
    /* Changes when a WRITE from the peer has landed. */
    alignas(CACHE_LINE) _Atomic uint32_t writes_landed;
};

/* The ring of receives follows it. */
struct srq_page {
    /* The engine has copied out every entry before this, so those may be reused. */
    alignas(CACHE_LINE) _Atomic uint32_t taken;
};

enum cq_arming {
    ARMED_FOR_SOLICITED = 1,
    ARMED_FOR_ANY = 2,
};

/* The ring follows it. */
struct cq_page {
    /* The library's next index. The engine reads it only when the ring looks full. */
    alignas(CACHE_LINE) _Atomic uint32_t polled;
    /* The library sets bits of enum cq_arming, and whoever raises the event clears them. */
    alignas(CACHE_LINE) _Atomic uint32_t armed;
};

static_assert(sizeof(struct send_wqe) == 32 && sizeof(struct recv_wqe) == 16, "shared layout");
static_assert(sizeof(struct route) == 32 && sizeof(struct operands) == 16, "shared layout");
static_assert(sizeof(struct binding) == 16 && sizeof(struct srq_page) == 64, "shared layout");
static_assert(sizeof(struct cqe) == 64 && sizeof(struct ibv_sge) == 16, "shared layout");
static_assert(sizeof(struct qp_page) == 128 && sizeof(struct cq_page) == 128, "shared layout");

/* Takes the one-shot arming, if a completion of this kind meets it. Call after a full fence. */
static inline bool cq_page_disarm(struct cq_page *page, bool solicited)
{
    uint32_t matching_bits = solicited ? ARMED_FOR_ANY | ARMED_FOR_SOLICITED : ARMED_FOR_ANY;

    return (atomic_load_explicit(&page->armed, memory_order_relaxed) & matching_bits) &&
           atomic_exchange(&page->armed, 0);
}

struct qp_memory {
    struct qp_page *page;
    struct ring send, receive;
    struct ring slots; /* One for each entry of `send`. They have no stamps. */
};

struct srq_memory {
    struct srq_page *page;
    struct ring ring;
};

struct cq_memory {
    struct cq_page *page;
    struct ring ring;
};

/* Both sides work out the layout with these. Sizes within abi/limits.h cannot overflow. */
bool qp_capacity_is_valid(const struct ibv_qp_cap *capacity, const struct device_traits *traits);
uint64_t qp_memory_size(enum ibv_qp_type type, const struct ibv_qp_cap *capacity);
struct qp_memory qp_memory_at(void *start, enum ibv_qp_type type,
                              const struct ibv_qp_cap *capacity);
bool srq_capacity_is_valid(uint32_t depth, uint32_t most_sges, const struct device_traits *traits);
uint64_t srq_memory_size(uint32_t depth, uint32_t most_sges);
struct srq_memory srq_memory_at(void *start, uint32_t depth, uint32_t most_sges);
uint64_t cq_memory_size(uint32_t depth);
struct cq_memory cq_memory_at(void *start, uint32_t depth);
