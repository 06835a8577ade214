/* A tenant on a simulated host. It drives the engine as the library would, in the fewest steps. */
#pragma once

#include "network.h"

#define QUEUE_DEPTH 64
#define TEST_QKEY 0x1234

/* The size of the registered region, and of the guard area on each side of the region. */
#define MEMORY_BYTES (4 * MIB)
#define GUARD_BYTES (8 * KIB)

struct program {
    struct host *host;
    struct port_tenant tenant;
    struct vport vport;
    struct context *context;
    uint8_t *arena; /* Shared with the engine. It holds the queues, and then `memory`. */
    uint32_t arena_segment, arena_used;
    uint32_t pd, key;
    uint32_t srq; /* The SRQ of the RC and UD QPs that are created next, or NO_HANDLE. */
    uint8_t *memory;
    struct segment mapped; /* The part of `memory` that the engine reaches directly. */
};

/* A QP, with a CQ for each of its queues. */
struct test_qp {
    struct program *program;
    struct qp *qp;
    uint32_t handle, number, cqs[2];
    struct cq_memory sent, received;
    uint32_t sends, receives; /* The requests posted so far. */
    uint32_t polled_sends, polled_receives;
};

/* An XRC SRQ, with its CQ and its own handle of a domain. */
struct test_srq {
    struct program *program;
    uint32_t xrcd, cq, handle, number;
    struct srq_memory memory;
    struct cq_memory received;
    uint32_t receives, polled_receives;
};

/* Offsets are into the two programs' memory. */
struct work {
    enum ibv_wr_opcode opcode;
    uint32_t offset, size;
    uint32_t remote_offset;
    uint32_t immediate;
    struct operands operands; /* An ATOMIC WRITE's value is `swap`. */
    uint32_t srq_number;
};

/* The program's memory is mapped from offset `mapped_from` on, and staged before that offset. */
void program_open_at(struct program *program, struct host *host, struct vport vport,
                     uint32_t mapped_from);
void program_close(struct program *program);

static inline void program_open(struct program *program, struct host *host, uint32_t mapped_from)
{
    program_open_at(program, host, (struct vport){0}, mapped_from);
}

static inline union ibv_gid program_address(const struct program *program)
{
    return program->vport.network ? program->vport.address : program->host->address;
}

/*
 * Executes a control verb. `fd` is -1, or a descriptor that is passed with the request and then
 * closed.
 */
struct reply program_try_verb(struct program *program, struct request request, int fd);

/* Returns zeroed memory for a queue, which is valid until the program's last CQ is destroyed. */
struct location program_alloc_queue(struct program *program, uint64_t size);
void program_ring_doorbell(struct program *program, uint32_t doorbell);

bool program_guards_are_intact(const struct program *program);

/* Executes the bounce requests that the engine has posted. */
void program_serve_staging(struct program *program);

void test_qp_create(struct test_qp *test_qp, struct program *program, enum ibv_qp_type type);
void test_qp_destroy(struct test_qp *test_qp);

/* `fd` is the domain's file, which stays open, or -1. */
void test_srq_create(struct test_srq *srq, struct program *program, int fd);
void test_srq_destroy(struct test_srq *srq);
void test_srq_post(struct test_srq *srq, uint32_t offset, uint32_t size);
const struct cqe *test_srq_poll(struct test_srq *srq);

/* Opens an XRC receive QP in the SRQ's domain, or creates one if `number` is zero. */
void test_qp_hold(struct test_qp *test_qp, const struct test_srq *srq, uint32_t number);

/* Returns attributes with the most retries, and with PSNs that soon wrap. */
struct ibv_qp_attr test_qp_default_attributes(void);
void test_qp_connect(struct test_qp *test_qp, const struct test_qp *peer,
                     struct ibv_qp_attr attributes);

/* Requests are signalled, and their ids count up from zero. */
void test_qp_post_send(struct test_qp *test_qp, const struct test_qp *peer, struct work work);
void test_qp_post_receive(struct test_qp *test_qp, uint32_t offset, uint32_t size);

/* Each function returns the next completion, or NULL. */
const struct cqe *test_qp_poll_send(struct test_qp *test_qp);
const struct cqe *test_qp_poll_receive(struct test_qp *test_qp);

static inline bool test_qp_has_room(const struct test_qp *test_qp)
{
    return test_qp->sends - test_qp->polled_sends < QUEUE_DEPTH;
}
