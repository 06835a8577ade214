/* The server and the client of the RMA benchmarks. They use only the library's public API. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/services/service_pair.h"
#include "fairverbs/rma.h"

#define REGION 0
#define BULK_BYTES MIB
#define MAX_CLIENTS 10000

static struct fv_rma *rma;
static uint8_t memory[2 * BULK_BYTES]; /* The server's region, or the client's buffer. */

/* Keys are consecutive numbers, so that both ends know them without any exchange. */
static struct fv_rma_key key_number(uint8_t number)
{
    return (struct fv_rma_key){{number}};
}

static int open_endpoint(const struct service_test *test, struct reason *reason)
{
    int error = fv_rma_open(&(struct fv_rma_options){.struct_size = sizeof(struct fv_rma_options),
                                                     .address = test->is_server ? ":0" : NULL},
                            &rma);

    memset(memory, 'x', sizeof(memory));
    return error ? reason_set(reason, error, "%s", fv_rma_last_error()) : 0;
}

static int run_server(const struct service_test *test, struct reason *reason)
{
    struct fv_rma_key key = key_number(0);
    int error = open_endpoint(test, reason);

    if (error)
        return error;
    error = fv_rma_expose(rma, REGION, memory, sizeof(memory),
                          FV_RMA_READ | FV_RMA_WRITE | FV_RMA_REKEY, &key);
    service_pair_announce(fv_rma_port(rma));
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

static void keep_first_error(int error)
{
    client.error = client.error ? client.error : error;
}

static struct fv_rma_grant derive(uint8_t number, uint32_t operation, uint64_t holder)
{
    struct fv_rma_grant grant = {.region = REGION, operation, holder};
    struct fv_rma_key key = key_number(number);

    keep_first_error(fv_rma_derive(&key, fv_rma_host(rma), &grant));
    return grant;
}

static void grant_key(uint8_t number, uint32_t operation)
{
    struct fv_rma_grant grant = derive(number, operation, 0);

    keep_first_error(fv_rma_add_grant(client.peer, &grant));
}

static void transfer_next(int status, void *context)
{
    (void)context;
    keep_first_error(status ? status : fv_rma_start(client.peer, &client.bulk));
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

static void run_bulk(const struct service_test *test, struct client_run *run)
{
    uint64_t rekey_ns = 0;
    uint8_t keys = 0;

    start_bulk(test->request_bytes ? FV_RMA_WRITE : FV_RMA_READ);
    grant_key(0, FV_RMA_REKEY);
    while (!client.error && client_run_continues(run)) {
        if (test->rekeys_per_s && run->now_ns >= rekey_ns) {
            struct fv_rma_key key = key_number(++keys);

            rekey_ns = run->now_ns + SECOND / test->rekeys_per_s;
            grant_key(keys, client.bulk.operation);
            keep_first_error(fv_rma_rekey(client.peer, REGION, &key));
        }
        while (!client.error && !client.transfers)
            keep_first_error(fv_rma_run(rma, FV_RMA_FOREVER));
        run->done += client.transfers;
        client.transfers = 0;
    }
}

static void run_one_at_a_time(const struct service_test *test, struct client_run *run)
{
    grant_key(0, FV_RMA_READ);
    if (test->is_beside_bulk)
        start_bulk(FV_RMA_READ);
    client_run_continues(run);
    do
        keep_first_error(fv_rma_read(client.peer, REGION, BULK_BYTES, memory + BULK_BYTES,
                                     test->response_bytes, FV_RMA_CLASSES - 1));
    while (!client.error && client_run_record_response(run));
}

/* The target tells clients apart only by their keys, so one endpoint can act as many clients. */
static void run_many_clients(const struct service_test *test, struct client_run *run)
{
    static struct fv_rma_grant grants[MAX_CLIENTS];
    struct fv_rma_command command = {sizeof(command), .buffer = memory, test->response_bytes,
                                     .timeout_ns = SECOND};
    struct fv_rma_completion completion = {.struct_size = sizeof(completion)};
    uint32_t count = min_u64(test->clients, MAX_CLIENTS), next = 0, in_flight = 0;

    for (uint32_t i = 0; i < count; i++)
        grants[i] = derive(0, FV_RMA_READ, i);
    while (!client.error && client_run_continues(run)) {
        for (; in_flight < test->depth; in_flight++) {
            command.grant = &grants[next];
            next = next + 1 < count ? next + 1 : 0;
            keep_first_error(fv_rma_submit(client.peer, &command));
        }
        keep_first_error(fv_rma_run(rma, FV_RMA_FOREVER));
        for (; fv_rma_poll(rma, &completion); in_flight--, run->done++)
            keep_first_error((int)completion.status);
    }
}

static int run_client(const struct service_test *test, struct client_run *run,
                      struct reason *reason)
{
    char address[32];
    int error = open_endpoint(test, reason);

    if (error)
        return error;
    snprintf(address, sizeof(address), "127.0.0.1:%" PRIu64, test->server_port);
    if ((error = fv_rma_attach(rma, address, &client.peer)))
        return reason_set(reason, error, "%s", fv_rma_last_error());
    (test->clients ? run_many_clients : test->depth == 1 ? run_one_at_a_time : run_bulk)(test, run);
    return client.error ? reason_set(reason, client.error, "an operation has failed: %s",
                                     fv_rma_strerror(client.error))
                        : 0;
}

const struct service_ops rma_ops = {run_server, run_client};
