/*
 * A gRPC server on a Unix socket, built on gRPC's core library and protobuf-c. It serves one call
 * at a time, in the thread that calls server_serve(). No wait for a client is unbounded.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/log.h"

struct server;
struct server_call;

struct server_method {
    const char *path; /* "/PACKAGE.SERVICE/METHOD". NULL ends a table. */
    const ProtobufCMessageDescriptor *request;
    /* Owns the call, and must end the call, at once or later. The request is only lent. */
    void (*handle)(void *context, const void *request, struct server_call *call);
};

/* Replaces any socket at `path`. Returns NULL, with the cause, on failure. */
struct server *server_start(const char *path, const struct server_method *methods, void *context,
                            struct reason *reason);

/* Every call must have ended. */
void server_stop(struct server *server);

/* Waits up to that time for a call, and passes the call to its method. */
void server_serve(struct server *server, int timeout_ms);

/* Sends one message of a stream. A message for a client that has gone is dropped. */
void server_send(struct server_call *call, const ProtobufCMessage *message);

/* Each of these ends the call and frees it. */
void server_reply(struct server_call *call, const ProtobufCMessage *message);
void server_fail(struct server_call *call, const char *text);
