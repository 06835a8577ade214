/*
 * Chain replication (van Renesse and Schneider, OSDI 2004), without its master.
 *
 *     client --GET, PUT--> 0 --COPY--> 1 --COPY--> 2        The answers return the same way.
 *
 * The head gives each PUT the key's next version. A GET copies the head's version down the chain
 * too. So an operation completes only when every member has its version or a later one, and the
 * head always has the latest version. Copies may overtake each other, and may be repeated.
 *
 * A replica whose successor fails removes that successor from the chain, and a client removes a
 * failed head by turning to replica 1. Either may be wrong about the failure. That is safe, because
 * each replica agrees to only one removal, ever. Any two chains of two replicas share a replica, so
 * at most one such chain can complete an operation, and its members have all earlier results.
 */
#include "replica.h"

#include <search.h>
#include <stdio.h>

#include "transport.h"

struct item {
    const char *key;
    size_t key_size;
    struct message *latest; /* Holds the key, the version and the value. */
};

/* A request that waits for the rest of the chain. */
struct operation {
    struct request *request;
    bool is_get;
    unsigned successor;
    struct message *copy;
};

static char *const *chain;
static struct peer *peers[REPLICAS];
static unsigned self, removed = NOBODY;
static uint64_t store; /* Zero before CREATE, so a restarted replica takes no part. */
static void *items;

static int compare(const void *left, const void *right)
{
    const struct item *a = left, *b = right;

    return a->key_size == b->key_size ? memcmp(a->key, b->key, a->key_size)
                                      : (int)a->key_size - (int)b->key_size;
}

static struct item *find(const char *key, size_t key_size)
{
    struct item **found = tfind(&(struct item){key, key_size, NULL}, &items, compare);

    return found ? *found : NULL;
}

/* Stores the copy in `item`, or in a new item if that is NULL, unless the copy is no later. */
static void keep(struct item *item, const struct message *copy)
{
    bool is_new = !item;

    if (copy->header.version <= (is_new ? 0 : item->latest->header.version))
        return;
    if (is_new)
        item = must_have(calloc(1, sizeof(*item)));
    free(item->latest);
    item->latest = message_new(copy->header, copy->bytes, copy->bytes + copy->header.key_size);
    item->key = item->latest->bytes;
    item->key_size = copy->header.key_size;
    if (is_new)
        must_have(tsearch(item, &items, compare));
}

/* Returns whether this replica agrees to the removal, which may be of NOBODY. */
static bool agree_to_remove(unsigned replica)
{
    if (removed == NOBODY && replica != NOBODY && replica != self) {
        removed = replica;
        warnx("replica %u is removed from the chain", replica);
    }
    return replica == NOBODY || replica == removed;
}

static void answer(struct request *request, enum kind kind)
{
    transport_respond(request, &(struct header){.kind = kind, .removed = removed},
                      sizeof(struct header));
}

static void finish(struct operation *operation, enum kind kind)
{
    struct header *header = &operation->copy->header;

    header->kind = kind;
    header->removed = removed;
    if (kind != DONE || !operation->is_get)
        header->key_size = header->value_size = 0;
    transport_respond(operation->request, operation->copy, message_size(header));
    free(operation->copy);
    free(operation);
}

static void on_copied(void *context, const void *bytes, size_t size);

static void pass_on(struct operation *operation)
{
    unsigned successor = self + 1 == removed ? self + 2 : self + 1;

    if (successor >= REPLICAS) {
        finish(operation, DONE);
        return;
    }
    if (!peers[successor])
        peers[successor] = transport_connect(chain[successor]);
    operation->successor = successor;
    operation->copy->header.removed = removed;
    transport_call(peers[successor], operation->copy, message_size(&operation->copy->header),
                   on_copied, operation);
}

static void on_copied(void *context, const void *bytes, size_t size)
{
    struct operation *operation = context;
    struct header response;

    if (message_read_header(bytes, size, &response) && response.kind == DONE &&
        agree_to_remove(response.removed))
        finish(operation, DONE);
    else if (agree_to_remove(operation->successor))
        pass_on(operation);
    else
        finish(operation, REFUSED);
}

static bool accepts(const struct header *header)
{
    if (header->kind == COPY)
        return store && header->store == store && header->sender < self &&
               agree_to_remove(header->removed) && header->sender != removed;
    if (header->kind == GET || header->kind == PUT)
        return store && (self == 0 || (self == 1 && agree_to_remove(0)));
    return false;
}

static void begin(struct request *request, struct header header, const char *key)
{
    struct operation *operation = must_have(malloc(sizeof(*operation)));
    struct item *item = find(key, header.key_size);
    struct header latest = item ? item->latest->header : (struct header){0};
    const char *value = key + header.key_size;

    *operation = (struct operation){.request = request, .is_get = header.kind == GET};
    if (header.kind == PUT) {
        header.version = latest.version + 1;
    } else if (header.kind == GET) {
        header.version = latest.version;
        header.value_size = latest.value_size;
        value = item ? item->latest->bytes + header.key_size : "";
    }
    header.kind = COPY;
    header.store = store;
    header.sender = self;
    operation->copy = message_new(header, key, value);
    keep(item, operation->copy);
    pass_on(operation);
}

static void on_request(struct request *request, const void *bytes, size_t size)
{
    struct header header;
    bool is_well_formed = message_read_header(bytes, size, &header);

    if (is_well_formed && header.kind == CREATE && !store) {
        store = header.store;
        answer(request, DONE);
    } else if (is_well_formed && accepts(&header)) {
        begin(request, header, (const char *)bytes + sizeof(header));
    } else {
        answer(request, REFUSED);
    }
}

void replica_serve(char *const addresses[REPLICAS], unsigned number)
{
    chain = addresses;
    self = number;
    transport_open(chain[self], on_request);
    fprintf(stderr, "ready\n");
    for (;;)
        transport_run();
}
