/*
 * The client's half of the core:
 *
 *   client.c    gives sessions their turns to send, and runs the timers
 *   session.c   opens a session, keeps it alive and ends it
 *   call.c      submits and completes calls
 *   transfer.c  sends and retransmits a call's packets
 *
 * Only the thread that owns the endpoint calls these functions.
 */
#pragma once

#include "base/heap.h"
#include "base/table.h"
#include "fairverbs/rpc.h"
#include "sched/aimd.h"
#include "sched/bucket.h"
#include "sched/timely.h"
#include "sched/wheel.h"
#include "services/datagram/packet_io.h"
#include "services/rpc/wire.h"

struct rpc_core;

/* After this many unanswered tries the server is looked up again, since it may have restarted. */
#define TRIES_BEFORE_LOOKUP 4

/* A call first sends its request's packets, and then pulls its response's. */
struct call {
    struct list link; /* In its session's backlog, or in one of the client's lists of calls. */
    struct fv_rpc_session *session; /* NULL once it has ended. */
    uint32_t number, generation;
    uint16_t count, sent, answered; /* In packets, of the request or else the response. */
    uint16_t furthest;    /* The most that `sent` has been. Zero until the first packet. */
    uint16_t charged;     /* The credits that it holds. */
    uint8_t round, tries; /* `round` counts go-backs, so that a stale gap report is ignored. */
    bool has_slot, is_pulling;
    bool is_probing;    /* It has timed out, and sends only probes until the server answers. */
    bool owns_response; /* The response buffer is from the pool. */
    int status;
    uint32_t response_size;
    uint64_t moved_ns; /* When the call began to wait for the server, or last made progress. */
    uint64_t
        last_send; /* The device may read the request until `packet_io.completed` reaches this. */
    struct fv_rpc_submission submission;
    struct heap_node resend, deadline;
};

enum session_state {
    SESSION_LOOKING_UP,
    /* A HELLO is outstanding. Calls wait, since the server may not know the session. */
    SESSION_GREETING,
    SESSION_OPEN,
    SESSION_ENDED,
};

struct fv_rpc_session {
    /* The fields that every call uses come first, to share cache lines. */
    struct rpc_core *core;
    struct list turn; /* In the client's `ready` list, or in its pacing wheel. */
    struct endpoint_address server;
    uint32_t number, server_number, token;
    uint16_t packet_bytes;
    int16_t credits;
    uint8_t state;
    /* Bit masks of the slots that have a call, have packets to send, and need a FORGET. */
    uint8_t busy_slots, sendable_slots, forget_slots;
    uint8_t next_slot;
    bool needs_hello, has_hello_in_flight;
    uint8_t tries;
    uint32_t calls; /* In slots and in the backlog. */
    uint32_t round_trip_ns, deviation_ns;
    /* The start of the server's silence, leaving out time for which this loop was late. */
    uint64_t quiet_since_ns;
    uint64_t alive_until_ns; /* The server cannot have expired the session before this time. */
    uint64_t timeout_ns;     /* The shorter of the two ends' peer timeouts. */
    struct timely timely;
    uint16_t withheld; /* The credits that `window` withholds. Zero if there is no window. */
    struct list backlog;
    uint32_t numbers[RPC_SLOTS]; /* The number of each slot's latest call. */
    struct call *slots[RPC_SLOTS];

    struct bucket pace;
    struct aimd window; /* In packets. See session_note_loss(). */
    struct heap_node timer;
    struct list link, status_changes;
    uint64_t incarnation, nonce;
    uint32_t hellos, latest_welcome;
    int status;
    bool has_opened;
    bool is_released; /* The application has disconnected. */

    /* For rpc.c, which links the session to a directory entry. */
    struct list user;
    void *directory_entry;
};

struct rpc_client {
    /* Shared by all sessions, so that the receive queue has room for every answer. */
    int32_t credits;
    int status;        /* If not 0, the client has stopped and no session can begin. */
    struct list ready; /* Sessions that have something to send. */
    /*
     * Calls that began less than `min_resend_ns` ago, oldest first. Most calls end within that
     * time, and so never pay for a place in the heap of resends.
     */
    struct list recent_calls;
    /* Ended calls: ready for their callbacks, or waiting for the device to read their requests. */
    struct list ended, draining;
    struct list status_changes; /* Sessions whose opening or failure is yet to be reported. */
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

/*
 * Ends every session with `status`, and refuses new sessions. client_advance() runs the callbacks.
 */
void client_stop(struct rpc_core *core, int status);

/* Queues the session for a turn to send, unless it is queued or paced already. */
void client_schedule(struct fv_rpc_session *session);

/* Sessions. None of these functions calls the application back; client_advance() does that. */

/* Returns 0, -EAGAIN, -ENOMEM or the client's status. */
int session_create(struct rpc_core *core, uint64_t now_ns, struct fv_rpc_session **created);

/* Takes the result of a lookup, as `directory.on_result` reports it. */
void session_on_lookup(struct fv_rpc_session *session, int error, const struct endpoint_info *info);

void session_end(struct fv_rpc_session *session, int status);
void session_release(struct fv_rpc_session *session);

void session_take_greeting(struct fv_rpc_session *session, const struct rpc_packet *packet,
                           uint64_t now_ns);
void session_on_timer(struct fv_rpc_session *session, uint64_t now_ns);

/*
 * Sends any HELLO, FORGET or CLOSE that is due. Returns whether the session's calls may send. It
 * frees a session that has ended and been released.
 */
bool session_send_control(struct fv_rpc_session *session, uint64_t now_ns);

/* Records that the server has answered, and samples the round trip if `stamp` is not zero. */
void session_note_answer(struct fv_rpc_session *session, uint32_t stamp, uint64_t now_ns);

/*
 * Notes that a packet was lost. TIMELY's thresholds and its lowest rate assume a bottleneck that is
 * about as fast as the sender's link, and that does not drop. A loss behind a queue shows
 * otherwise. The session then limits its packets in flight with an AIMD window, which follows delay
 * and loss, until the window has grown back to all the credits.
 */
void session_note_loss(struct fv_rpc_session *session, uint64_t now_ns);

/* The retransmission timeout after `tries` unanswered tries. */
uint64_t session_resend_wait_ns(const struct fv_rpc_session *session, unsigned tries);

#define STAMP_SHIFT 4

/* A packet's timestamp, in units of 16 ns. It is never zero, which means no stamp. */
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
int call_submit(struct fv_rpc_session *session, const struct fv_rpc_submission *submission,
                uint64_t now_ns, uint64_t *id);
int call_cancel(struct rpc_core *core, uint64_t id);

void call_end(struct call *call, int status);

/* Runs the callbacks of ended calls. Returns whether there were any. */
bool calls_deliver(struct rpc_core *core);

/* Transfers. */

/* Sends or pulls up to `limit` packets. Returns their number, and adds their size to `*bytes`. */
uint32_t transfer_send(struct call *call, uint32_t limit, uint64_t *bytes, uint64_t now_ns);
void transfer_take(struct fv_rpc_session *session, const struct rpc_packet *packet,
                   uint64_t now_ns);

/* Probes if the call has timed out, and sets its next timer in the heap of resends. */
void transfer_on_timer(struct call *call, uint64_t now_ns);

/* Takes or returns credits, so that the call holds exactly `credits`. */
void transfer_charge(struct call *call, uint32_t credits);
