/*
 * A key-value store. Values are kept in the library's buffers, so a GET is answered with no copy.
 * That is safe even if a PUT replaces the value while the device is still reading it.
 *
 *   cc key_value.c -o key-value $(pkg-config --cflags --libs fairverbs-rpc)
 *   fairverbs run -- ./key-value :7000 serve &
 *   fairverbs run -- ./key-value 127.0.0.1:7000 put NAME <FILE
 *   fairverbs run -- ./key-value 127.0.0.1:7000 get NAME
 */
#include <fairverbs/rpc.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TIMEOUT_NS 30000000000

/*
 * A request is a key and a NUL, followed in a PUT by the value. A successful response is 'y',
 * followed in a GET by the value. An empty response means failure.
 */
enum {
    GET,
    PUT,
};

struct item {
    char *key;
    char *response;
    size_t size;
};

static void *items;

static int compare(const void *left, const void *right)
{
    return strcmp(((const struct item *)left)->key, ((const struct item *)right)->key);
}

static struct item *find(const char *key)
{
    struct item **found = tfind(&(struct item){.key = (char *)key}, &items, compare);

    return found ? *found : NULL;
}

static struct item *find_or_add(const char *key)
{
    struct item *item = find(key);

    if (item || !(item = calloc(1, sizeof(*item) + strlen(key) + 1)))
        return item;
    item->key = memcpy(item + 1, key, strlen(key) + 1);
    if (tsearch(item, &items, compare))
        return item;
    free(item);
    return NULL;
}

static void get(struct fv_rpc_request *request, const void *data, size_t size, void *rpc)
{
    const struct item *item = memchr(data, '\0', size) ? find(data) : NULL;

    (void)rpc;
    fv_rpc_respond_buffer(request, item ? item->response : NULL, item ? item->size : 0);
}

static void put(struct fv_rpc_request *request, const void *data, size_t size, void *rpc)
{
    const char *end_of_key = memchr(data, '\0', size);
    size_t rest = end_of_key ? size - (end_of_key - (const char *)data) : 0;
    char *response = rest ? fv_rpc_alloc(rpc, rest) : NULL;
    struct item *item = response ? find_or_add(data) : NULL;

    if (item) {
        memcpy(response, end_of_key, rest);
        *response = 'y';
        fv_rpc_free(rpc, item->response);
        item->response = response;
        item->size = rest;
    } else {
        fv_rpc_free(rpc, response);
    }
    fv_rpc_respond(request, "y", item ? 1 : 0);
}

static const char *serve(struct fv_rpc *rpc)
{
    int error = fv_rpc_handle(rpc, GET, 0, get, rpc);

    if (!error && !(error = fv_rpc_handle(rpc, PUT, 0, put, rpc)))
        fprintf(stderr, "ready\n");
    while (!error)
        error = fv_rpc_run(rpc, FV_RPC_FOREVER);
    return fv_rpc_strerror(error);
}

/* Returns NULL, or what went wrong. */
static const char *ask(struct fv_rpc *rpc, const char *address, uint16_t type, const char *key)
{
    static char request[FV_RPC_MAX_SIZE + 1], response[FV_RPC_MAX_SIZE];
    struct fv_rpc_session *session;
    size_t size = snprintf(request, sizeof(request), "%s", key) + 1;

    if (type == PUT && size < sizeof(request))
        size += fread(request + size, 1, sizeof(request) - size, stdin);
    if (fv_rpc_connect(rpc, address, &session))
        return fv_rpc_last_error();

    ssize_t got = fv_rpc_call(session, type, request, size, response, sizeof(response), TIMEOUT_NS);
    if (got <= 0)
        return got ? fv_rpc_strerror((int)got) : type == GET ? "no such key" : "the store is full";
    fwrite(response + 1, 1, got - 1, stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    int serves = argc == 3 && !strcmp(argv[2], "serve");
    struct fv_rpc_options options = {sizeof(options), .address = serves ? argv[1] : NULL};
    struct fv_rpc *rpc = NULL;
    const char *failure;

    if (!serves && (argc != 4 || (strcmp(argv[2], "get") != 0 && strcmp(argv[2], "put") != 0)))
        failure = "usage: key-value ADDRESS serve | get KEY | put KEY";
    else if (fv_rpc_open(&options, &rpc))
        failure = fv_rpc_last_error();
    else
        failure = serves ? serve(rpc) : ask(rpc, argv[1], *argv[2] == 'g' ? GET : PUT, argv[3]);
    if (failure)
        fprintf(stderr, "%s\n", failure);
    fv_rpc_close(rpc);
    return failure != NULL;
}
