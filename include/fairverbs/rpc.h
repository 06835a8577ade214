/*
 * libfairverbs-rpc: remote procedure calls over verbs datagrams. See fv_rpc(3).
 *
 * Threads. An endpoint, its sessions and its requests belong to one thread at a time, the owner.
 * The endpoint makes progress only while the owner is in fv_rpc_run() or fv_rpc_call(). Callbacks
 * and inline handlers run in those calls, and may use any function except those two and
 * fv_rpc_close(). The few functions that other threads may call say so.
 *
 * Errors. Results and statuses are 0 or a negative errno. A call ends with one of these:
 *
 *   status            meaning                                             did the handler run?
 *   0                 answered                                            once
 *   -EMSGSIZE         the response is larger than its buffer              once
 *   -ENOMEM           one end had no memory for the response              once
 *   -EAGAIN           the server is at one of its limits: try again       no
 *   -ENOSYS           the server has no handler for this type             no
 *   -ECONNREFUSED     nobody listens at the address                       no
 *   -EHOSTUNREACH     this endpoint's device has no route to the address  no
 *   -EPROTONOSUPPORT  the listener speaks another protocol                no
 *   -ETIMEDOUT        the call's own timeout expired                      at most once
 *   -ECANCELED        cancelled, or its session or endpoint was closed    at most once
 *   -EHOSTDOWN        the server has gone, or is silent                   at most once
 *   -ECONNRESET       the server has restarted                            at most once
 *   -ESTALE           the server had expired this client's session        at most once
 *   -EIO              the device has failed                               at most once
 *
 * Structures. Set `struct_size` to sizeof the structure, and leave the members that you do not use
 * zero: zero always selects the default. Later releases add members at the end.
 */
#ifndef FAIRVERBS_RPC_H
#define FAIRVERBS_RPC_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The largest request, response and buffer. */
#define FV_RPC_MAX_SIZE ((size_t)8 << 20)
/* A timeout that never expires. */
#define FV_RPC_FOREVER UINT64_MAX

struct fv_rpc;         /* An endpoint, which can be both client and server. */
struct fv_rpc_session; /* A client's connection to one server. */
struct fv_rpc_request; /* A call, as the server sees it. */

/* Describes a result or a status of this library. */
const char *fv_rpc_strerror(int status);

/* The full cause of this thread's latest failure in fv_rpc_open() or fv_rpc_connect(). */
const char *fv_rpc_last_error(void);

/* Endpoints. */

enum {
    FV_RPC_NO_CONGESTION_CONTROL = 1,
};

struct fv_rpc_options {
    size_t struct_size;
    /*
     * "HOST:PORT", "[IPV6]:PORT" or ":PORT" to serve at that address; port 0 picks a free port. The
     * host selects the device and the source address. A client needs no address, or may give "HOST"
     * alone.
     */
    const char *address;
    /*
     * "NAME" or "NAME:PORT". Default: the device that has `address`, or else the first active port.
     */
    const char *device;
    uint32_t flags;
    uint32_t traffic_class; /* For every packet: DSCP times four. */

    /* A peer that is silent for this long is taken to be dead. 10 ms to an hour; default 5 s. */
    uint64_t peer_timeout_ns;
    /*
     * The least wait before a retransmission, which otherwise follows the round trip. Default 1 ms.
     */
    uint64_t min_resend_ns;
    /* How long an idle loop polls before it sleeps. Default 200 us. */
    uint64_t spin_ns;
    /*
     * A session speeds up while its round trip is within `low_delay_ns` of the shortest seen, and
     * slows down when the excess is over `high_delay_ns`. Defaults: 50 us, or more on a slow path;
     * and 20 times `low_delay_ns`.
     */
    uint64_t low_delay_ns, high_delay_ns;

    /* The limit on buffers, which are mapped FV_RPC_MAX_SIZE at a time. Default 1 GiB. */
    uint64_t max_memory_bytes;
    uint32_t max_sessions;  /* Applies to the client and the server separately. Default 65536. */
    uint32_t max_calls;     /* Unfinished calls; separately, unanswered requests. Default 65536. */
    uint32_t max_backlog;   /* Unfinished calls of one session. Default 1024. */
    uint32_t credits;       /* Packets in flight per session, up to 512. Default 96. */
    uint32_t receive_depth; /* Packets that can wait for the loop, at least 64. Default 1024. */
    uint32_t workers;       /* Threads for FV_RPC_ON_WORKER, started when needed. Default 2. */

    /* Called when a session has opened, with status 0, and when it has failed. */
    void (*on_session)(struct fv_rpc_session *session, int status, void *context);
    void *context;
};

/* `options` may be NULL. Fails with -EINVAL, -ENODEV, -EADDRINUSE or the device's error. */
int fv_rpc_open(const struct fv_rpc_options *options, struct fv_rpc **opened);

/*
 * Ends every call, with its callback, waits for the handlers that workers have begun, and frees the
 * endpoint with all its sessions, requests and buffers. Accepts NULL.
 */
void fv_rpc_close(struct fv_rpc *rpc);

/* The port on which the endpoint serves, or 0. */
uint16_t fv_rpc_port(const struct fv_rpc *rpc);

/*
 * Does the work that is due. If there is none, it waits for some, for up to `timeout_ns`. Returns
 * 0; -EINTR if a signal ended its sleep; -EIO once the device has failed; -EDEADLK in a callback.
 */
int fv_rpc_run(struct fv_rpc *rpc, uint64_t timeout_ns);

/*
 * A descriptor for poll or epoll, readable whenever fv_rpc_run(rpc, 0) has something to do. Do not
 * read or close it. After the first call of this function, each run costs a few more system calls.
 */
int fv_rpc_fd(struct fv_rpc *rpc);

/* Wakes the owner's loop and has it call `task`. Any thread may call this. Returns 0 or -ENOMEM. */
int fv_rpc_post(struct fv_rpc *rpc, void (*task)(void *context), void *context);

struct fv_rpc_stats {
    size_t struct_size;
    /* Current values. */
    uint64_t client_sessions, server_sessions, unfinished_calls, unanswered_requests, buffer_bytes;
    /* Since the endpoint was opened. */
    uint64_t handled_requests, refused_requests, expired_sessions;
    uint64_t sent_packets, received_packets, paced_packets;
    uint64_t timeouts, gaps; /* Retransmissions after silence, and after a missing packet. */
    /* Dropped packets. */
    uint64_t malformed_packets, wrong_version_packets, wrong_sender_packets;
    uint64_t stale_packets;      /* Duplicates, or of a session or call that has ended. */
    uint64_t early_packets;      /* Arrived ahead of a missing packet. */
    uint64_t unroutable_packets; /* Not sent: the device gave no address handle. */
};

/* Fills in as much as `stats->struct_size` has room for. */
void fv_rpc_get_stats(struct fv_rpc *rpc, struct fv_rpc_stats *stats);

/*
 * Buffers. Any memory can be sent, but the device reads these buffers without a copy. Any thread
 * may call both functions.
 */

/* NULL if `size` is over FV_RPC_MAX_SIZE or `max_memory_bytes` is used up. */
void *fv_rpc_alloc(struct fv_rpc *rpc, size_t size);

/* If a response still uses the buffer, it is freed when that response is done. Accepts NULL. */
void fv_rpc_free(struct fv_rpc *rpc, void *buffer);

/* Clients. */

/*
 * Begins a session with the server at "HOST:PORT". It blocks only to resolve a host name, and calls
 * can be submitted at once. Fails with -EINVAL, or -EAGAIN at `max_sessions`.
 */
int fv_rpc_connect(struct fv_rpc *rpc, const char *address, struct fv_rpc_session **connected);

/*
 * Returns -EINPROGRESS until the session has opened, then 0, or the reason that it failed. A failed
 * session never recovers: disconnect it, and connect again.
 */
int fv_rpc_session_status(const struct fv_rpc_session *session);

/* Cancels the session's calls and frees the handle. Accepts NULL. */
void fv_rpc_disconnect(struct fv_rpc_session *session);

struct fv_rpc_submission {
    size_t struct_size;
    uint64_t type; /* Up to 65535. */
    /* The library may read this until it calls `done`. Do not change it before then. */
    const void *request;
    size_t request_size;
    /*
     * The buffer for the response; after a failure it may hold part of the response. If it is NULL,
     * the library supplies a buffer that is valid until `done` returns, and a `response_capacity`
     * of 0 is no limit.
     */
    void *response;
    size_t response_capacity;
    uint64_t timeout_ns; /* From now. Default: none. */
    /*
     * Called once, from the loop. With -EMSGSIZE, `size` is the capacity that was needed, or 0 if
     * the response exceeded FV_RPC_MAX_SIZE.
     */
    void (*done)(int status, const void *response, size_t size, void *context);
    void *context;
};

/*
 * Queues a call, which is sent when the loop next runs. A session has up to eight calls in
 * progress, which finish in any order. `id` may be NULL. Fails with -EAGAIN at `max_backlog` or
 * `max_calls`, -EMSGSIZE, -EINVAL, or the status of a failed session; `done` is then not called.
 */
int fv_rpc_submit(struct fv_rpc_session *session, const struct fv_rpc_submission *call,
                  uint64_t *id);

/*
 * Ends a call with -ECANCELED, which the loop reports. Returns 0, or -ENOENT if it has already
 * ended.
 */
int fv_rpc_cancel(struct fv_rpc *rpc, uint64_t id);

/*
 * Makes a call and runs the loop until the call ends, even across signals. Returns the response's
 * size, a status, or an error of fv_rpc_submit() or fv_rpc_run(). A `timeout_ns` of 0 is no
 * timeout.
 */
ssize_t fv_rpc_call(struct fv_rpc_session *session, uint16_t type, const void *request,
                    size_t request_size, void *response, size_t response_capacity,
                    uint64_t timeout_ns);

/* Servers. */

enum {
    /* The handler runs on a worker thread, and its request may be answered from any thread. */
    FV_RPC_ON_WORKER = 1,
};

/*
 * Each request must be answered exactly once, in its handler or at any later time. `data` is valid
 * until the answer, and for an inline handler only until the handler returns, because a request of
 * one packet is still in the device's receive buffer.
 */
typedef void fv_rpc_handler(struct fv_rpc_request *request, const void *data, size_t size,
                            void *context);

/* Sets the handler of a type, or with NULL removes it. Returns 0, -EINVAL, -ENOMEM or -EAGAIN. */
int fv_rpc_handle(struct fv_rpc *rpc, uint16_t type, uint32_t flags, fv_rpc_handler *handler,
                  void *context);

/*
 * Call this in the handler to get the request's data in a buffer that lasts until the answer.
 * Returns NULL if out of memory.
 */
const void *fv_rpc_keep(struct fv_rpc_request *request);

/* Whether the client is known to have given up. The request must still be answered. */
int fv_rpc_is_abandoned(const struct fv_rpc_request *request);

/*
 * Answers with a copy of `data`, and frees the request. On -EMSGSIZE or -ENOMEM the request is
 * freed too, and the client gets that status.
 */
int fv_rpc_respond(struct fv_rpc_request *request, const void *data, size_t size);

/*
 * Like fv_rpc_respond(), but a buffer from fv_rpc_alloc() is not copied. You may free the buffer at
 * once, or keep it and answer with it again, but you must never change it.
 */
int fv_rpc_respond_buffer(struct fv_rpc_request *request, const void *buffer, size_t size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
