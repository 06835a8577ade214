/* The two ends of an RMA benchmark, by the public functions alone. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/services/service_pair.h"
#include "fairverbs/rma.h"

#define REGION 0
#define BULK_BYTES MIB
#define MOST_CLIENTS 10000

static struct fv_rma *rma;
static uint8_t memory[2 * BULK_BYTES]; /* The region, or the client's buffer. */

/* Both ends count the keys, which is as secret as a benchmark needs. */
static struct fv_rma_key key_number(uint8_t number)
{
    return (struct fv_rma_key){{number}};
}

static int open_endpoint(const struct script *script, struct reason *reason)
{
    int error = fv_rma_open(&(struct fv_rma_options){.struct_size = sizeof(struct fv_rma_options),
                                                     .address = script->is_server ? ":0" : NULL},
                            &rma);

    memset(memory, 'x', sizeof(memory));
    return error ? reason_set(reason, error, "%s", fv_rma_last_error()) : 0;
}

static int serve(const struct script *script, struct reason *reason)
{
    struct fv_rma_key key = key_number(0);
    int error = open_endpoint(script, reason);

    if (error)
        return error;
    error = fv_rma_expose(rma, REGION, memory, sizeof(memory),
                          FV_RMA_READ | FV_RMA_WRITE | FV_RMA_REKEY, &key);
    duet_announce(fv_rma_port(rma));
    while (!error)
        error = fv_rma_run(rma, FV_RMA_FOREVER);
    return reason_set(reason, error, "%s", fv_rma_strerror(error));
}

static struct {
    struct fv_rma_peer *peer;
    struct fv_rma_transfer bulk;
    uint64_t transfers;
    int error;
} client;

static void note(int error)
{
    client.error = client.error ? client.error : error;
}

static struct fv_rma_grant derive(uint8_t number, uint32_t operation, uint64_t holder)
{
    struct fv_rma_grant grant = {.region = REGION, operation, holder};
    struct fv_rma_key key = key_number(number);

    note(fv_rma_derive(&key, fv_rma_host(rma), &grant));
    return grant;
}

static void grant_key(uint8_t number, uint32_t operation)
{
    struct fv_rma_grant grant = derive(number, operation, 0);

    note(fv_rma_add_grant(client.peer, &grant));
}

static void transfer_next(int status, void *context)
{
    (void)context;
    note(status ? status : fv_rma_start(client.peer, &client.bulk));
    client.transfers++;
}

static void start_bulk(uint32_t operation)
{
    client.bulk = (struct fv_rma_transfer){sizeof(client.bulk), REGION,     operation,
                                           .buffer = memory,    BULK_BYTES, .done = transfer_next};
    grant_key(0, operation);
    transfer_next(0, NULL);
    transfer_next(0, NULL);
}

static void ask_bulk(const struct script *script, struct lap *lap)
{
    uint64_t rekey_ns = 0;
    uint8_t keys = 0;

    start_bulk(script->request_bytes ? FV_RMA_WRITE : FV_RMA_READ);
    grant_key(0, FV_RMA_REKEY);
    while (!client.error && lap_goes_on(lap)) {
        if (script->rekeys_per_s && lap->now_ns >= rekey_ns) {
            struct fv_rma_key key = key_number(++keys);

            rekey_ns = lap->now_ns + SECOND / script->rekeys_per_s;
            grant_key(keys, client.bulk.operation);
            note(fv_rma_rekey(client.peer, REGION, &key));
        }
        while (!client.error && !client.transfers)
            note(fv_rma_run(rma, FV_RMA_FOREVER));
        lap->done += client.transfers;
        client.transfers = 0;
    }
}

static void ask_singly(const struct script *script, struct lap *lap)
{
    grant_key(0, FV_RMA_READ);
    if (script->is_beside_bulk)
        start_bulk(FV_RMA_READ);
    lap_goes_on(lap);
    do
        note(fv_rma_read(client.peer, REGION, BULK_BYTES, memory + BULK_BYTES,
                         script->response_bytes, FV_RMA_CLASSES - 1));
    while (!client.error && lap_note_answer(lap));
}

/* The target tells clients apart by their keys alone, so one endpoint can be any number of them. */
static void ask_as_many(const struct script *script, struct lap *lap)
{
    static struct fv_rma_grant grants[MOST_CLIENTS];
    struct fv_rma_command command = {sizeof(command), .buffer = memory, script->response_bytes,
                                     .timeout_ns = SECOND};
    struct fv_rma_completion completion = {.struct_size = sizeof(completion)};
    uint32_t count = min_u64(script->clients, MOST_CLIENTS), next = 0, in_flight = 0;

    for (uint32_t i = 0; i < count; i++)
        grants[i] = derive(0, FV_RMA_READ, i);
    while (!client.error && lap_goes_on(lap)) {
        for (; in_flight < script->depth; in_flight++) {
            command.grant = &grants[next];
            next = next + 1 < count ? next + 1 : 0;
            note(fv_rma_submit(client.peer, &command));
        }
        note(fv_rma_run(rma, FV_RMA_FOREVER));
        for (; fv_rma_poll(rma, &completion); in_flight--, lap->done++)
            note((int)completion.status);
    }
}

static int ask(const struct script *script, struct lap *lap, struct reason *reason)
{
    char address[32];
    int error = open_endpoint(script, reason);

    if (error)
        return error;
    snprintf(address, sizeof(address), "127.0.0.1:%" PRIu64, script->door);
    if ((error = fv_rma_attach(rma, address, &client.peer)))
        return reason_set(reason, error, "%s", fv_rma_last_error());
    (script->clients ? ask_as_many : script->depth == 1 ? ask_singly : ask_bulk)(script, lap);
    return client.error ? reason_set(reason, client.error, "an operation has failed: %s",
                                     fv_rma_strerror(client.error))
                        : 0;
}

const struct roles rma_roles = {serve, ask};
