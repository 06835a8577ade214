/*
 * Calls between processes. over_rpc.c and over_tcp.c each implement this interface, and a program
 * links one of them. A process has one transport and one thread.
 */
#pragma once

#include <stddef.h>

#define MAX_MESSAGE_BYTES (2 << 20)

struct peer;    /* A server that this process calls. */
struct request; /* A call that this process has yet to answer. */

/* `bytes` is valid until the function returns. */
typedef void request_handler(struct request *request, const void *bytes, size_t size);
/* The same holds here. `bytes` is NULL if the call has failed, in which case it may have run. */
typedef void response_handler(void *context, const void *bytes, size_t size);

/* Serves at "HOST:PORT". A client passes NULL for both arguments. */
void transport_open(const char *address, request_handler *handler);

/* Does not wait. If the peer cannot be reached, now or later, its calls fail. */
struct peer *transport_connect(const char *address);

/*
 * `bytes` must stay unchanged until `done` is called, which may happen before this function
 * returns. Calls can overtake each other.
 */
void transport_call(struct peer *peer, const void *bytes, size_t size, response_handler *done,
                    void *context);

/* Answers with a copy of `bytes`, and frees the request. */
void transport_respond(struct request *request, const void *bytes, size_t size);

/* Waits until something happens, and runs the handlers. */
void transport_run(void);
