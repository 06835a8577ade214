/* The one format of requests and responses. Numbers are in the host's byte order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "support.h"

#define REPLICAS 3
#define NOBODY REPLICAS /* In place of a replica's number. */
#define MAX_KEY_BYTES 255
#define MAX_VALUE_BYTES (1 << 20)

enum kind {
    CREATE = 1, /* From a client to each replica: become a part of the new, empty `store`. */
    GET,        /* From a client to the head. */
    PUT,
    COPY, /* From a replica to its successor: keep this value, unless you have a later version. */
    DONE, /* The answer to a GET has the value. */
    REFUSED,
};

struct header {
    uint64_t store;   /* A random number that identifies the store. */
    uint64_t version; /* Counts the PUTs of this key. Zero means that the key has no value. */
    uint32_t value_size;
    uint8_t key_size;
    uint8_t kind;
    uint8_t sender;  /* Of a COPY. */
    uint8_t removed; /* The replica that the sender has removed from the chain, or NOBODY. */
};

struct message {
    struct header header;
    char bytes[]; /* The key, and then the value. */
};

static inline size_t message_size(const struct header *header)
{
    return sizeof(*header) + header->key_size + header->value_size;
}

/* The caller frees the result. */
static inline struct message *message_new(struct header header, const void *key, const void *value)
{
    struct message *message = must_have(malloc(message_size(&header)));

    message->header = header;
    memcpy(message->bytes, key, header.key_size);
    memcpy(message->bytes + header.key_size, value, header.value_size);
    return message;
}

/* Copies out the header. Returns false if `bytes` is NULL or is not a well-formed message. */
static inline bool message_read_header(const void *bytes, size_t size, struct header *header)
{
    if (!bytes || size < sizeof(*header))
        return false;
    memcpy(header, bytes, sizeof(*header));
    return header->value_size <= MAX_VALUE_BYTES && size == message_size(header) &&
           header->sender <= NOBODY && header->removed <= NOBODY;
}
