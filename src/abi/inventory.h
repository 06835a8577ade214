/*
 * The listing of a software device's objects, from which the preload answers `rdma resource`.
 *
 * One reply has a bounded number of rows, so that no listing holds a lock of the daemon for long.
 * The client repeats the request with the reply's cursor. As in the kernel's listings, an object
 * that comes or goes meanwhile may be missed, but no lasting object is missed or repeated.
 */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#define INVENTORY_MAX_ROWS 256

/* In the order of the kernel's summary. */
enum inventory_kind {
    INVENTORY_PD,
    INVENTORY_CQ,
    INVENTORY_QP,
    INVENTORY_CM_ID,
    INVENTORY_MR,
    INVENTORY_CONTEXT,
    INVENTORY_SRQ,
    INVENTORY_KIND_COUNT,
    INVENTORY_SUMMARY = INVENTORY_KIND_COUNT, /* Asks for the counts, and for no rows. */
};

/* Where a listing continues. It starts as zeros. */
struct inventory_cursor {
    uint64_t tenant;
    uint32_t context, handle;
};

struct inventory_request {
    struct inventory_cursor cursor;
    uint32_t kind; /* enum inventory_kind */
};

struct inventory_reply {
    struct inventory_cursor cursor;
    uint32_t has_more;
    uint64_t counts[INVENTORY_KIND_COUNT]; /* Only for INVENTORY_SUMMARY. */
};

/* The kernel's enum rdma_cm_state, which no public header has. */
enum inventory_cm_state {
    INVENTORY_CM_ADDR_RESOLVED = 2,
    INVENTORY_CM_ROUTE_RESOLVED = 4,
    INVENTORY_CM_CONNECT,
    INVENTORY_CM_DISCONNECT,
    INVENTORY_CM_ADDR_BOUND,
    INVENTORY_CM_LISTEN,
};

struct inventory_row {
    /* For a CQ, a region or an ordinary SRQ, this is the object's handle in its context. */
    uint32_t number;
    uint32_t context, pd; /* Their numbers. `pd` is zero if the object has no PD. */
    uint32_t pid;         /* In the caller's PID namespace, or zero if that is unknown. */
    uint32_t users;       /* Of a PD or a CQ. */
    uint8_t type, state;  /* As the kernel encodes them for this kind of object. */
    uint8_t port;         /* Zero for a QP that has no port yet. */
    union {
        uint32_t cq_depth;
        struct {
            uint32_t remote_number, receive_psn, send_psn;
        } qp;
        struct {
            uint64_t iova, size;
            uint32_t key; /* Zero unless the caller is an operator. */
        } mr;
        struct {
            uint32_t qp_number, port_space;
            struct sockaddr_in6 source, destination; /* Either may hold a sockaddr_in. */
        } cm_id;
    };
};
