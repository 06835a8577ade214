/*
 * The client's end of the control socket. The module has no state, so any thread may call it, but
 * the caller must serialize calls on one socket.
 */
#pragma once

#include "ipc/folder.h"
#include "ipc/message.h"
#include "ipc/status.h"

/* If this variable is set, an operator connects as an ordinary member of that account. */
#define ACCOUNT_VARIABLE "FAIRVERBS_ACCOUNT"
/*
 * If this variable is set, connections attach to that endpoint of a virtual network. The connection
 * of a real port's gate does not.
 */
#define ENDPOINT_VARIABLE "FAIRVERBS_ENDPOINT"

/* The value of ENDPOINT_VARIABLE, or NULL if the variable is unset or empty. */
const char *client_endpoint(void);

/*
 * Connects to the daemon in the folder that folder_open() finds, and checks the daemon's version.
 * Returns a close-on-exec socket, or a negative errno with advice in `reason`: -ECONNREFUSED if no
 * daemon runs there, or -EPROTONOSUPPORT if the versions differ.
 */
int client_connect(struct reason *reason);

/*
 * Like client_connect(), but waits no longer than this for any answer, now or later. A late
 * greeting gives -ETIMEDOUT. After a late reply, which gives -EAGAIN, the socket is of no more use.
 */
int client_connect_within(int timeout_ms, struct reason *reason);

/* Like client_connect(), for the gate of a real port. Later releases of the daemon admit it too. */
int client_connect_gate(struct reason *reason);

/*
 * Call this function before closing a connection that counts against quotas. It waits up to a
 * second for the daemon to release the connection's resources, so that the process's next request
 * is not refused for them.
 */
void client_shutdown(int socket);

/*
 * Sends a request and receives its reply. `sent` and `received` may be NULL. Returns the reply's
 * error or the socket's error, which is -ECONNRESET if the daemon has gone. After any error,
 * `reply->reason` holds a string, which may be empty.
 */
int client_call(int socket, const struct request *request, const struct descriptors *sent,
                struct reply *reply, struct descriptors *received);

/* Describes a failure of client_call() in `reason`, and returns `error`. */
int client_explain(int error, const struct reply *reply, struct reason *reason);

/* Calls client_call() without descriptors, and describes a failure in `reason`. */
int client_ask(int socket, const struct request *request, struct reply *reply,
               struct reason *reason);

/* Joins the tenant that `spec` names. Returns 0 or a negative errno. */
int client_join(int socket, const struct tenant_spec *spec, struct reason *reason);

/* Reads the terms of the caller's account. Returns 0 or a negative errno. */
int client_read_terms(int socket, struct terms *terms, struct reason *reason);

/* Returns 0 or a negative errno. After success, the caller must call status_free(). */
int client_read_status(int socket, struct status *status, struct reason *reason);
