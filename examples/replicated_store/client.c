#include "client.h"

#include "transport.h"

struct operation {
    struct message *request;
    unsigned replica;
    result_handler *done;
    void *context;
};

static char *const *chain;
static struct peer *peers[REPLICAS];
static unsigned head;

void client_open(char *const addresses[REPLICAS])
{
    chain = addresses;
    transport_open(NULL, NULL);
}

static void on_response(void *context, const void *bytes, size_t size);

static void send_to(unsigned replica, struct operation *operation)
{
    if (!peers[replica])
        peers[replica] = transport_connect(chain[replica]);
    operation->replica = replica;
    transport_call(peers[replica], operation->request, message_size(&operation->request->header),
                   on_response, operation);
}

static void on_response(void *context, const void *bytes, size_t size)
{
    struct operation *operation = context;
    enum kind kind = operation->request->header.kind;
    struct header response;

    if (message_read_header(bytes, size, &response) && response.kind == DONE) {
        operation->done(operation->context, &response,
                        (const char *)bytes + sizeof(response) + response.key_size);
    } else {
        head = kind == CREATE ? head : 1;
        if (kind == GET && operation->replica != head) {
            send_to(head, operation);
            return;
        }
        operation->done(operation->context, NULL, NULL);
    }
    free(operation->request);
    free(operation);
}

static void begin(unsigned replica, struct message *request, result_handler *done, void *context)
{
    struct operation *operation = must_have(malloc(sizeof(*operation)));

    *operation = (struct operation){.request = request, .done = done, .context = context};
    send_to(replica, operation);
}

void client_create(unsigned replica, uint64_t store, result_handler *done, void *context)
{
    struct header header = {.kind = CREATE, .store = store};

    begin(replica, message_new(header, "", ""), done, context);
}

void client_get(const char *key, result_handler *done, void *context)
{
    struct header header = {.kind = GET, .key_size = strlen(key)};

    begin(head, message_new(header, key, ""), done, context);
}

void client_put(const char *key, const void *value, size_t size, result_handler *done,
                void *context)
{
    struct header header = {.kind = PUT, .key_size = strlen(key), .value_size = size};

    begin(head, message_new(header, key, value), done, context);
}
