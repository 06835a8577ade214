/* The store's client. The caller runs transport_run() while it has operations under way. */
#pragma once

#include "message.h"

/*
 * `response` is NULL if the operation has failed, and a PUT may then still take effect. Otherwise
 * it has the key's version, and for a GET the size of `value`.
 */
typedef void result_handler(void *context, const struct header *response, const char *value);

void client_open(char *const addresses[REPLICAS]);

/*
 * Each of these calls `done` once, possibly before it returns. If the head fails, a GET is repeated
 * at the next replica. A PUT is never repeated, because it could then take effect twice.
 */
void client_create(unsigned replica, uint64_t store, result_handler *done, void *context);
void client_get(const char *key, result_handler *done, void *context);
void client_put(const char *key, const void *value, size_t size, result_handler *done,
                void *context);
