/* A client's end of the control socket. Calls on one socket must not overlap. */
#pragma once

#include "ipc/folder.h"
#include "ipc/message.h"
#include "ipc/status.h"

/* With this set, an operator's connections are those of an ordinary member of that account. */
#define ACCOUNT_VARIABLE "FAIRVERBS_ACCOUNT"
/* With this one, all connections but a real port's are at that endpoint of a virtual network. */
#define ENDPOINT_VARIABLE "FAIRVERBS_ENDPOINT"

/* The value of ENDPOINT_VARIABLE, or NULL if it has none. */
const char *client_endpoint(void);

/*
 * Connects to the daemon of the folder that folder_open() finds, and checks its version. Returns
 * a close-on-exec socket, or a negative errno with a line that says what to do: -ECONNREFUSED if no
 * daemon runs there, -EPROTONOSUPPORT if it is of another version.
 */
int client_connect(struct reason *reason);

/* The same for the gate of a real port, which a daemon of a later release also admits. */
int client_connect_gate(struct reason *reason);

/*
 * Call it before closing a connection that counts against quotas. It waits, for a second at most,
 * until the daemon has let go of all that it held, so that the next request finds room.
 */
void client_take_leave(int socket);

/*
 * One round trip. `sent` and `received` may be NULL. Returns the reply's error or the socket's,
 * which is -ECONNRESET if the daemon has gone. After any error `reply->reason` is a string.
 */
int client_call(int socket, const struct request *request, const struct descriptors *sent,
                struct reply *reply, struct descriptors *received);

/* Puts the error of such a call into words, and returns it. */
int client_explain(int error, const struct reply *reply, struct reason *reason);

/* A call with no descriptors, whose error is explained. */
int client_ask(int socket, const struct request *request, struct reply *reply,
               struct reason *reason);

/* Makes the connection a member of its tenant. Returns 0 or a negative errno. */
int client_join(int socket, const struct tenant_spec *spec, struct reason *reason);

/* Returns 0, after which the caller calls status_free(), or a negative errno. */
int client_read_status(int socket, struct status *status, struct reason *reason);
