/*
 * mlx5-card: a process that stands in for the kernel's mlx5_ib driver and for one ConnectX port on
 * InfiniBand, whose every packet loops back. Debian's libibverbs and libmlx5 run on it unchanged.
 * It has RC, UC and UD, SRQs, events and errors. It has no memory windows, multicast, DEVX or
 * timestamps, and it does not pin memory. It shows that the gate fits the provider, and not how a
 * card behaves.
 *
 * The card has one thread. It reaches a program's queues and regions by process_vm_readv() and
 * process_vm_writev(), and shares only the doorbell pages.
 */
#pragma once

#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_verbs.h>

#include "base/list.h"
#include "base/util.h"
#include "ipc/message.h"
#include "protocol.h"

#define CARD_LID 1
#define CARD_GUID UINT64_C(0x0002c90300fa1a7e)
#define CARD_MTU_BYTES 4096
#define CARD_MAX_MESSAGE_BYTES GIB
#define CARD_MAX_SGES 30
#define CARD_MAX_WQE_BYTES 1024
#define CARD_MAX_DEPTH 32768
#define CARD_OBJECTS 65536
/* Every QP gets this BlueFlame register, which has two halves. */
#define CARD_REGISTER 1
#define CARD_REGISTER_BYTES 512

enum object_kind {
    OBJECT_QP, /* A context's objects are destroyed in this order. */
    OBJECT_SRQ,
    OBJECT_CQ,
    OBJECT_MR,
    OBJECT_PD,
    OBJECT_KINDS,
};

/* A completion channel, or a context's asynchronous events. */
struct event_pipe {
    struct list link;
    int write_fd, read_fd; /* The card's own read end never blocks. */
    uint64_t inode;
};

struct card_context {
    struct list link;
    int socket;
    pid_t pid;
    _Atomic uint64_t *doorbells; /* NULL until GET_CONTEXT. */
    struct event_pipe async_events;
    struct list channels;
    struct list objects[OBJECT_KINDS];
};

/* The first member of every object. A handle is also the object's number or key. */
struct object {
    struct list link;
    enum object_kind kind;
    uint32_t handle;
    struct card_context *context;
    struct object *pd;
    uint32_t users;
    uint64_t user_handle;
    uint32_t async_events; /* How many have been raised. */
};

struct card_mr {
    struct object base;
    uint64_t address, iova, size;
    uint32_t access;
};

struct card_cq {
    struct object base;
    uint64_t buffer, doorbell_record;
    uint32_t size;
    uint32_t produced,
        produced_solicited; /* Counts up to the last CQE, and the last solicited CQE. */
    uint32_t notified;      /* `produced` at the last event. */
    struct event_pipe *channel;
    uint32_t events;
    bool has_overrun;
};

/* A receive queue or an SRQ's ring, in the program's memory. */
struct receive_ring {
    uint64_t buffer, doorbell_record;
    uint32_t size, stride;
    uint16_t consumed;
};

struct card_srq {
    struct object base;
    struct receive_ring ring;
    uint16_t next_index; /* The SRQ's WQEs are a linked list. */
    uint32_t limit;
};

struct card_qp {
    struct object base;
    enum ibv_qp_type type;
    uint32_t user_index;
    struct card_cq *send_cq, *receive_cq;
    struct card_srq *srq;
    struct receive_ring receives;
    uint64_t send_buffer;
    uint32_t send_blocks;
    uint16_t executed, posted; /* In blocks of 64 bytes. */
    uint64_t retry_ns;
    uint32_t timeouts, rnr_naks; /* Of the current request. */
    bool has_received;
    struct ib_uverbs_query_qp_resp attributes;
};

/* A range of a program's memory that has passed the checks of its key. */
struct card_span {
    pid_t pid;
    uint64_t address, size;
};

struct card_settings {
    uint32_t vendor_id;
    bool flushes_silently; /* A flush raises no event, as on bnxt_re and ionic. */
};
extern struct card_settings card_settings;

/* objects.c */

/* Returns a zeroed object of `size` bytes, or NULL if the card is full. */
void *object_create(struct card_context *context, enum object_kind kind, size_t size,
                    struct object *pd);
/* With a NULL context, finds any context's object. Returns NULL if there is none. */
void *object_find(const struct card_context *context, enum object_kind kind, uint32_t handle);
void object_destroy(struct object *object);

/* Checks a key as the card's translation table does. Zero bytes need no key. */
bool memory_translate(const struct object *pd, uint32_t key, uint64_t iova, uint64_t size,
                      uint32_t access, struct card_span *span);
bool memory_read(pid_t pid, uint64_t address, void *to, size_t size);
/* Writes the last byte last. */
bool memory_write(pid_t pid, uint64_t address, const void *from, size_t size);

/* events.c */

/* Returns the program's end of the pipe. */
int event_pipe_open(struct event_pipe *events);
void event_pipe_close(struct event_pipe *events);
/* Removes an object's unread events, as the kernel does when the object is destroyed. Returns how
 * many. */
uint32_t event_pipe_withdraw(const struct event_pipe *events, uint64_t user_handle,
                             size_t event_size);
void event_raise_async(struct object *object, enum ibv_event_type type);

/* Writes a CQE, whose `op_own` has only its opcode. Returns false if the CQ has overrun. */
bool cq_push(struct card_cq *cq, struct mlx5_cqe64 cqe, bool is_solicited);
/* Raises the CQ's event if the program has armed the CQ for a CQE that exists. */
void cq_check_arming(struct card_cq *cq);

/* commands.c: returns 0 or a negative errno. */
int command_execute(struct card_context *context, const struct card_request *request,
                    void *response, struct descriptors *passed);

/* qp_commands.c: each has the contract of command_execute(). */
int qp_create(struct card_context *context, const struct ib_uverbs_create_qp *command,
              struct ib_uverbs_create_qp_resp *response);
int qp_modify(struct card_context *context, const struct ib_uverbs_modify_qp *command);

/* responder.c */

/* A request as it crosses the wire. */
struct card_message {
    struct card_qp *sender;
    uint8_t opcode;
    bool is_solicited;
    __be32 immediate;
    struct mlx5_wqe_raddr_seg remote;
    struct mlx5_wqe_atomic_seg operands;
    struct mlx5_wqe_av path; /* Only for UD. */
    uint8_t *payload;        /* The responder fills it for a READ or an atomic. */
    uint32_t size;
};

/* Two outcomes beside the syndromes of a CQE. Zero is success. */
enum {
    OUTCOME_NO_ANSWER = 0x100,
    OUTCOME_RNR_NAK,
};

/* Returns the syndrome of the requester's CQE, or one of the outcomes. */
int responder_execute(struct card_qp *qp, const struct card_message *message);
/* Moves the QP to the error state. */
void qp_fail(struct card_qp *qp);
void responder_flush(struct card_qp *qp);
void qp_complete_in_error(struct card_qp *qp, uint8_t cqe_opcode, uint16_t wqe_counter,
                          uint8_t syndrome);

/* requester.c */

/* Reads the send queue's doorbell record. */
void requester_read_doorbell(struct card_qp *qp);
/* Executes or flushes one WQE. Returns false if none is ready. */
bool requester_step(struct card_qp *qp);
