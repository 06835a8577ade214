/*
 * Feeds arbitrary requests and responses to a replica of the example store. Every request must get
 * exactly one well-formed answer.
 */
#include "examples/replicated_store/replica.c" /* NOLINT: each input resets the file's state. */

#define MAX_CALLS 1024

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct {
    response_handler *done;
    void *context;
} calls[MAX_CALLS];
static size_t call_count, unanswered;

void transport_open(const char *address, request_handler *handler)
{
    (void)address, (void)handler;
}

void transport_run(void)
{
}

struct peer *transport_connect(const char *address)
{
    (void)address;
    return NULL;
}

static void check_message(const void *bytes, size_t size)
{
    if (!message_read_header(bytes, size, &(struct header){0}))
        abort();
}

void transport_call(struct peer *peer, const void *bytes, size_t size, response_handler *done,
                    void *context)
{
    (void)peer;
    check_message(bytes, size);
    calls[call_count].done = done;
    calls[call_count++].context = context;
}

void transport_respond(struct request *request, const void *bytes, size_t size)
{
    (void)request;
    check_message(bytes, size);
    if (!unanswered--)
        abort();
}

static void end_call(const void *bytes, size_t size)
{
    call_count--;
    calls[call_count].done(calls[call_count].context, bytes, size);
}

static void free_item(void *item)
{
    free(((struct item *)item)->latest);
    free(item);
}

/* Each message follows a byte with its size, whose top bit marks a response. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *const addresses[REPLICAS] = {"", "", ""};

    chain = addresses;
    self = size ? *data % REPLICAS : 0;
    removed = NOBODY;
    store = 0;
    for (size_t at = 1, length; at < size && call_count < MAX_CALLS; at += 1 + length) {
        if ((length = data[at] & 0x7f) >= size - at)
            break;
        if (data[at] & 0x80 && call_count) {
            end_call(data + at + 1, length);
        } else {
            unanswered++;
            on_request(NULL, data + at + 1, length);
        }
    }
    while (call_count)
        end_call(NULL, 0);
    if (unanswered)
        abort();
    tdestroy(items, free_item);
    items = NULL;
    return 0;
}
