/* Sends the daemon a request whose reply carries a JSON document, and parses the document. */
#pragma once

#include <jansson.h>

#include "abi/protocol.h"

/*
 * Makes the call on a connection of its own. Unless `text` is NULL, its `size` bytes go with the
 * request as a document. Returns a new reference to the answer, or NULL with the cause.
 */
json_t *daemon_json_call(const struct request *request, const char *text, size_t size,
                         struct reason *reason);

/* Like daemon_json_call(), on a connection that is open. */
json_t *daemon_json_call_on(int socket, const struct request *request, const char *text,
                            size_t size, struct reason *reason);

/* Makes a REQUEST_NETWORK that needs no document, such as NETWORK_SHOW. */
static inline json_t *daemon_json_show(enum network_action action, struct reason *reason)
{
    return daemon_json_call(&(struct request){REQUEST_NETWORK, .network.action = action}, NULL, 0,
                            reason);
}
