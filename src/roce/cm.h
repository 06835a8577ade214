/*
 * The state machine of one end of a connection, in InfiniBand's connection management (IBTA volume
 * 1, chapter 12). It tolerates lost and duplicated messages.
 *
 *   connect:     REQ ->       <- REP or REJ     RTU ->
 *   disconnect:  DREQ ->      <- DREP           (from either end)
 *   datagrams:   SIDR_REQ ->  <- SIDR_REP
 *
 * A REQ, REP, DREQ or SIDR_REQ is retransmitted until it is answered, up to CM_TRIES times. An end
 * whose program has not yet decided answers a duplicate with an MRA, which resets the peer's count.
 *
 * The module does no I/O and reads no clock: each call returns a message to send and an event to
 * report. The caller serialises the calls for one end.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define CM_RETRY_NS (500 * MILLISECOND)
#define CM_FAST_RETRY_NS (CM_RETRY_NS / 8)
#define CM_TRIES 60
/* At least CM_RETRY_NS, so that a received message never brings a deadline forward. */
#define CM_TIME_WAIT_NS SECOND
#define CM_MAX_PRIVATE_SIZE 196

enum cm_message_type {
    CM_NO_MESSAGE,
    CM_REQ,
    CM_MRA,
    CM_REP,
    CM_RTU,
    CM_REJ,
    CM_DREQ,
    CM_DREP,
    CM_SIDR_REQ,
    CM_SIDR_REP,
};

/* The specification's reject reasons and SIDR statuses. Programs see these numbers. */
enum cm_status {
    CM_SIDR_SUCCESS = 0,
    CM_SIDR_UNSUPPORTED = 1,
    CM_SIDR_REJECTED = 2,
    CM_REJ_TIMEOUT = 4,
    CM_REJ_INVALID_ID = 6,
    CM_REJ_INVALID_SERVICE = 8,
    CM_REJ_INVALID_MTU = 26,
    CM_REJ_CONSUMER = 28,
    CM_REJ_VENDOR_OPTION = 35,
};

/* The message that an MRA or a REJ answers, in the specification's encoding. */
enum cm_subject {
    CM_ABOUT_REQ,
    CM_ABOUT_REP,
    CM_ABOUT_OTHER,
};

/* The transport service type, in the specification's encoding. */
enum cm_transport {
    CM_RELIABLE,
    CM_UNRELIABLE,
};

/* The service that a request connects to. */
struct cm_service {
    uint64_t id;     /* The port space, above a 16-bit port number. */
    uint8_t gid[16]; /* The listener's address. */
    enum cm_transport transport;
    uint16_t caller_port;
};

/* The connection parameters that each end sends to the other. */
struct cm_parameters {
    uint8_t gid[16];
    uint64_t guid;
    uint32_t qpn;
    uint32_t psn; /* The first PSN that this end expects to receive. */
    uint32_t qkey;
    uint32_t ece_vendor, ece_options;
    uint8_t responder_resources, initiator_depth;
    uint8_t retry_count;     /* The REQ's value applies to both ends. */
    uint8_t rnr_retry_count; /* Applies to the other end's sends. */
    uint8_t ack_timeout, traffic_class;
    uint8_t mtu; /* enum ibv_mtu. The REQ's value applies to both ends. */
    bool has_flow_control, has_srq;
};

struct cm_message {
    enum cm_message_type type;
    uint32_t source; /* The sender's communication ID. */
    /* The receiver's communication ID, or zero until that end has answered. */
    uint32_t destination;
    uint32_t destination_qpn;
    uint64_t transaction; /* An answer carries its request's transaction ID. */
    enum cm_subject subject;
    enum cm_status status;
    struct cm_service service;
    struct cm_parameters parameters;
    uint8_t private_data[CM_MAX_PRIVATE_SIZE]; /* Padded with zeros. */
};

enum cm_state {
    CM_IDLE,
    CM_REQ_SENT,
    CM_REQ_RECEIVED,
    CM_REP_SENT,
    CM_REP_RECEIVED,
    CM_ESTABLISHED,
    CM_DREQ_SENT,
    CM_DREQ_RECEIVED,
    CM_TIME_WAIT,
    CM_CLOSED,
};

enum cm_event {
    CM_NO_EVENT,
    CM_EVENT_REQUEST,
    CM_EVENT_REPLY, /* A REP arrived. The caller makes its QP ready, and then calls cm_confirm(). */
    CM_EVENT_ESTABLISHED,
    CM_EVENT_REJECTED,
    CM_EVENT_UNREACHABLE, /* No answer, or a SIDR_REP that refuses. */
    CM_EVENT_DISCONNECTED,
    CM_EVENT_TIME_WAIT_EXIT,
};

struct cm_end {
    enum cm_state state;
    bool is_datagram;
    bool is_passive;
    bool retries_fast; /* Losses are likely, so the first retransmissions come sooner. */
    uint32_t id, remote_id;
    uint64_t transaction;
    struct cm_service service;  /* The caller sets this before cm_connect(). */
    struct cm_parameters local; /* The caller sets this before cm_connect() or cm_accept(). */
    struct cm_parameters remote;
    struct cm_message last; /* The last message sent, kept for retransmission. */
    uint32_t tries_left;
    uint64_t gap_ns;      /* Between the last try and the next. */
    uint64_t deadline_ns; /* When to call cm_expire(), or NEVER. */
};

/* What the caller must do after a call. Every function below fills this in, even when it fails. */
struct cm_output {
    enum cm_event event;       /* To report to the program, with the received message's contents. */
    struct cm_message message; /* To send, unless its type is CM_NO_MESSAGE. */
};

struct cm_private {
    const void *data;
    size_t size;
};

static inline bool cm_is_request(const struct cm_message *message)
{
    return message->type == CM_REQ || message->type == CM_SIDR_REQ;
}

/* How much private data a message carries for a program, beside rdma_cm's own header. */
size_t cm_private_size(enum cm_message_type type);

/* `id` is the communication ID. It must not be zero, or have been in use recently. */
void cm_init(struct cm_end *end, uint32_t id, bool is_datagram);

/* The program's calls. Each returns 0, or -EINVAL in a wrong state or with too much data. */
int cm_connect(struct cm_end *end, struct cm_private private, uint64_t now_ns,
               struct cm_output *output);
int cm_accept(struct cm_end *end, struct cm_private private, uint64_t now_ns,
              struct cm_output *output);
int cm_confirm(struct cm_end *end, struct cm_output *output);
int cm_reject(struct cm_end *end, enum cm_status reason, struct cm_private private,
              struct cm_output *output);
int cm_disconnect(struct cm_end *end, uint64_t now_ns, struct cm_output *output);
/* Reports that data arrived before the RTU. Returns -EISCONN if the RTU has arrived too. */
int cm_notify(struct cm_end *end, struct cm_output *output);

/*
 * Rejects or disconnects because the program has destroyed the end. The caller may keep the end for
 * a while, so that it retransmits its last message and answers duplicates.
 */
void cm_abandon(struct cm_end *end, uint64_t now_ns, struct cm_output *output);

/* Processes a received message of any type. A request turns an idle end into a passive end. */
void cm_receive(struct cm_end *end, const struct cm_message *message, uint64_t now_ns,
                struct cm_output *output);

/* Answers a message that matches no end and no listener. */
void cm_receive_stray(const struct cm_message *message, struct cm_output *output);

/* Rejects a REQ for its path MTU, without creating an end. The REJ offers `largest` instead. */
void cm_refuse_mtu(const struct cm_message *request, uint8_t largest, struct cm_output *output);

/* Retransmits, gives up or leaves TIME-WAIT, if `deadline_ns` has passed. */
void cm_expire(struct cm_end *end, uint64_t now_ns, struct cm_output *output);
