/*
 * The client's half of the core. client.c gives sessions their turns; session.c opens, watches and
 * ends one; call.c is a call's life; transfer.c moves its packets.
 */
#pragma once

#include "base/heap.h"
#include "base/table.h"
#include "fairverbs/rpc.h"
#include "sched/bucket.h"
#include "sched/timely.h"
#include "sched/wheel.h"
#include "services/datagram/carrier.h"
#include "services/rpc/wire.h"

struct rpc_core;

/* After so many tries with no answer, the server is looked up again: it may have restarted. */
#define TRIES_BEFORE_DOUBT 4

/* A call first sends its request's packets, and then pulls its response's. */
struct call {
    struct list link;               /* In a backlog; else among the young, the ended or the free. */
    struct fv_rpc_session *session; /* NULL once it has ended. */
    uint32_t number, generation;
    uint16_t count, sent, answered; /* Packets of the message that is moving. */
    uint16_t furthest;              /* What `sent` was before it went back. */
    uint16_t charged;               /* The credits that it holds. */
    uint8_t round, tries;
    bool has_slot, is_pulling;
    bool is_probing; /* It has timed out, and sends no more than probes until it hears. */
    bool owns_response;
    int status;
    uint32_t response_size;
    uint64_t moved_ns; /* When its wait for the server began. */
    uint64_t ticket;   /* The device may read the request until the carrier has finished this. */
    struct fv_rpc_submission order;
    struct heap_node resend, deadline;
};

enum session_state {
    SESSION_LOOKING_UP,
    SESSION_GREETING, /* Calls wait, since the server may not know it. */
    SESSION_OPEN,
    SESSION_ENDED,
};

struct fv_rpc_session {
    /* What every call touches comes first. */
    struct rpc_core *core;
    struct list turn; /* Among the ready, or in the wheel. */
    struct endpoint_place server;
    uint32_t number, server_number, token;
    uint16_t packet_bytes;
    int16_t credits;
    uint8_t state;
    uint8_t busy, eager, unforgotten; /* Slots: with a call, with one to send, and owed a FORGET. */
    uint8_t next_slot;
    bool owes_hello, has_hello_out;
    uint8_t tries;
    uint32_t calls; /* In slots and in the backlog. */
    uint32_t round_trip_ns, deviation_ns;
    uint64_t quiet_since_ns;   /* Time in which our own loop was late does not count. */
    uint64_t trusted_until_ns; /* The server surely has it until then. */
    uint64_t timeout_ns;       /* The shorter of ours and the server's. */
    struct timely timely;
    struct list backlog;
    uint32_t numbers[RPC_SLOTS]; /* Of each slot's latest call. */
    struct call *slots[RPC_SLOTS];

    struct bucket pace;
    struct heap_node timer;
    struct list link, news;
    uint64_t incarnation, nonce;
    uint32_t hellos, latest_welcome;
    int status;
    bool has_opened;
    bool is_released; /* The application has given up its handle. */

    /* The owner's. */
    struct list user;
    void *contact;
};

struct rpc_client {
    /* For all sessions together, so that our receive queue has room for the answers. */
    int32_t credits;
    int status; /* Once it is not 0, no session can begin. */
    struct list ready;
    /* Most calls end before any timer could fire, so they only ever stand in this queue. */
    struct list young;
    struct list ended, draining; /* Calls whose callbacks are due, or wait for their tickets. */
    struct list news;            /* Sessions whose opening or failure is to be told. */
    struct heap resends, deadlines, timers;
    struct list free_calls, sessions;
    struct call *calls;
    uint32_t used_calls;
    uint64_t nonces;
    struct table numbers;
    struct timely_settings timely;
    struct wheel wheel;
};

int client_init(struct rpc_core *core);
void client_destroy(struct rpc_core *core);
void client_take(struct rpc_core *core, const struct rpc_packet *packet, uint64_t now_ns);
bool client_advance(struct rpc_core *core, uint64_t now_ns);
uint64_t client_deadline_ns(const struct rpc_core *core);

/* Ends every session with `status`, and lets none begin. The callbacks follow in advance(). */
void client_stop(struct rpc_core *core, int status);

/* Gives the session a turn, unless one is coming. */
void client_stir(struct fv_rpc_session *session);

/* Sessions. No function calls the application back; client_advance() does that. */

/* Returns 0, -EAGAIN, -ENOMEM or the client's status. */
int session_create(struct rpc_core *core, uint64_t now_ns, struct fv_rpc_session **created);

/* How a lookup has ended, as struct directory tells it. */
void session_learn(struct fv_rpc_session *session, int error, const struct endpoint_card *card);

void session_end(struct fv_rpc_session *session, int status);
void session_release(struct fv_rpc_session *session);

void session_take_greeting(struct fv_rpc_session *session, const struct rpc_packet *packet,
                           uint64_t now_ns);
void session_on_timer(struct fv_rpc_session *session, uint64_t now_ns);

/* Sends what the session itself has to say. Returns whether its calls may go on. */
bool session_speak(struct fv_rpc_session *session, uint64_t now_ns);

/* Notes an answer from the server, and its round trip. */
void session_hear(struct fv_rpc_session *session, uint32_t stamp, uint64_t now_ns);

/* How long to wait for an answer, after so many tries. */
uint64_t session_patience_ns(const struct fv_rpc_session *session, unsigned tries);

#define STAMP_SHIFT 4

/* Never zero. */
static inline uint32_t stamp_of(uint64_t now_ns)
{
    return (uint32_t)(now_ns >> STAMP_SHIFT) | 1;
}

static inline uint64_t stamp_age_ns(uint32_t stamp, uint64_t now_ns)
{
    return (uint64_t)(stamp_of(now_ns) - stamp) << STAMP_SHIFT;
}

static inline struct rpc_header session_header(const struct fv_rpc_session *session,
                                               enum rpc_kind kind, uint32_t call, uint64_t now_ns)
{
    return (struct rpc_header){.kind = kind,
                               .client = session->number,
                               .server = session->server_number,
                               .token = session->token,
                               .call = call,
                               .stamp = stamp_of(now_ns)};
}

/* Calls. */

/* As fv_rpc_submit() and fv_rpc_cancel(). `now_ns` matters only to a call with a timeout. */
int call_submit(struct fv_rpc_session *session, const struct fv_rpc_submission *order,
                uint64_t now_ns, uint64_t *id);
int call_cancel(struct rpc_core *core, uint64_t id);

void call_end(struct call *call, int status);

/* Calls back those that have ended. Returns whether there were any. */
bool calls_deliver(struct rpc_core *core);

/* Transfers. */

/* Sends, or pulls, at most `most` packets. Returns how many, and adds their size to `*bytes`. */
uint32_t transfer_send(struct call *call, uint32_t most, uint64_t *bytes, uint64_t now_ns);
void transfer_take(struct fv_rpc_session *session, const struct rpc_packet *packet,
                   uint64_t now_ns);

/* Looks at a call that has left the young or the heap of resends, and puts it in that heap. */
void transfer_on_timer(struct call *call, uint64_t now_ns);

/* Takes or returns credits, so that the call holds so many. */
void transfer_charge(struct call *call, uint32_t credits);
