#include "tools/kubernetes/grpc_server.h"

#include <errno.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

#define CLIENT_TIMEOUT_MS 5000

struct server {
    grpc_server *grpc;
    grpc_completion_queue *arrivals, *operations;
    const struct server_method *methods;
    void *context;
    /* gRPC fills these as the next call arrives. */
    grpc_call *next_call;
    grpc_call_details details;
    grpc_metadata_array metadata;
};

struct server_call {
    grpc_call *grpc;
    grpc_completion_queue *operations;
};

static gpr_timespec after_ms(int timeout_ms)
{
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_millis(timeout_ms, GPR_TIMESPAN));
}

/* Waits for the operation, and cancels the call if the client stalls. */
static void perform(struct server_call *call, grpc_op operation)
{
    if (grpc_call_start_batch(call->grpc, &operation, 1, call, NULL) != GRPC_CALL_OK)
        return;
    while (grpc_completion_queue_pluck(call->operations, call, after_ms(CLIENT_TIMEOUT_MS), NULL)
               .type == GRPC_QUEUE_TIMEOUT)
        grpc_call_cancel(call->grpc, NULL);
}

static void end_call(struct server_call *call, grpc_status_code status, const char *text)
{
    grpc_slice details = grpc_slice_from_copied_string(text);

    perform(call, (grpc_op){GRPC_OP_SEND_STATUS_FROM_SERVER,
                            .data.send_status_from_server = {.status = status,
                                                             .status_details = &details}});
    grpc_slice_unref(details);
    grpc_call_unref(call->grpc);
    free(call);
}

void server_send(struct server_call *call, const ProtobufCMessage *message)
{
    grpc_slice bytes = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));

    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(bytes));

    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&bytes, 1);
    perform(call, (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = buffer});
    grpc_byte_buffer_destroy(buffer);
    grpc_slice_unref(bytes);
}

void server_reply(struct server_call *call, const ProtobufCMessage *message)
{
    server_send(call, message);
    end_call(call, GRPC_STATUS_OK, "");
}

void server_fail(struct server_call *call, const char *text)
{
    end_call(call, GRPC_STATUS_FAILED_PRECONDITION, text);
}

/* Returns NULL if the request is missing or malformed. */
static ProtobufCMessage *receive(struct server_call *call, const ProtobufCMessageDescriptor *type)
{
    grpc_byte_buffer *buffer = NULL;
    grpc_byte_buffer_reader reader;
    ProtobufCMessage *request = NULL;

    perform(call, (grpc_op){GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &buffer});
    if (buffer && grpc_byte_buffer_reader_init(&reader, buffer)) {
        grpc_slice bytes = grpc_byte_buffer_reader_readall(&reader);

        request = protobuf_c_message_unpack(type, NULL, GRPC_SLICE_LENGTH(bytes),
                                            GRPC_SLICE_START_PTR(bytes));
        grpc_slice_unref(bytes);
        grpc_byte_buffer_reader_destroy(&reader);
    }
    grpc_byte_buffer_destroy(buffer);
    return request;
}

static void dispatch(struct server *server)
{
    const struct server_method *method = server->methods;
    struct server_call *call = malloc(sizeof(*call));

    if (!call) {
        grpc_call_unref(server->next_call);
        return;
    }
    *call = (struct server_call){server->next_call, server->operations};
    perform(call, (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA});
    while (method->path && grpc_slice_str_cmp(server->details.method, method->path) != 0)
        method++;
    if (!method->path) {
        end_call(call, GRPC_STATUS_UNIMPLEMENTED, "the agent has no such method");
        return;
    }

    ProtobufCMessage *request = receive(call, method->request);
    if (!request) {
        end_call(call, GRPC_STATUS_INVALID_ARGUMENT, "the request is malformed");
        return;
    }
    method->handle(server->context, request, call);
    protobuf_c_message_free_unpacked(request, NULL);
}

static void expect_call(struct server *server)
{
    grpc_call_details_init(&server->details);
    grpc_metadata_array_init(&server->metadata);
    grpc_server_request_call(server->grpc, &server->next_call, &server->details, &server->metadata,
                             server->operations, server->arrivals, server);
}

void server_serve(struct server *server, int timeout_ms)
{
    grpc_event event = grpc_completion_queue_next(server->arrivals, after_ms(timeout_ms), NULL);

    if (event.type != GRPC_OP_COMPLETE)
        return;
    if (event.success)
        dispatch(server);
    grpc_call_details_destroy(&server->details);
    grpc_metadata_array_destroy(&server->metadata);
    expect_call(server);
}

struct server *server_start(const char *path, const struct server_method *methods, void *context,
                            struct reason *reason)
{
    char address[sizeof("unix:") + sizeof(struct sockaddr_un)];
    struct server *server = calloc(1, sizeof(*server));

    if (!server) {
        reason_set(reason, -ENOMEM, "out of memory");
        return NULL;
    }
    grpc_init();
    *server = (struct server){.grpc = grpc_server_create(NULL, NULL),
                              .arrivals = grpc_completion_queue_create_for_next(NULL),
                              .operations = grpc_completion_queue_create_for_pluck(NULL),
                              .methods = methods,
                              .context = context};
    grpc_server_register_completion_queue(server->grpc, server->arrivals, NULL);
    snprintf(address, sizeof(address), "unix:%s", path);

    /* The permissions of the socket's folder decide who may call. */
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();
    bool is_bound = grpc_server_add_http2_port(server->grpc, address, credentials);
    grpc_server_credentials_release(credentials);
    if (!is_bound) {
        reason_set(reason, -EIO, "cannot listen at %.250s", path);
        server_stop(server);
        return NULL;
    }
    grpc_server_start(server->grpc);
    expect_call(server);
    return server;
}

void server_stop(struct server *server)
{
    gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    grpc_event event;

    grpc_server_shutdown_and_notify(server->grpc, server->arrivals, NULL);
    grpc_server_cancel_all_calls(server->grpc);
    grpc_completion_queue_shutdown(server->arrivals);
    while ((event = grpc_completion_queue_next(server->arrivals, never, NULL)).type !=
           GRPC_QUEUE_SHUTDOWN) {
        if (event.tag == server && event.success)
            grpc_call_unref(server->next_call);
    }
    grpc_call_details_destroy(&server->details);
    grpc_metadata_array_destroy(&server->metadata);
    grpc_server_destroy(server->grpc);
    grpc_completion_queue_destroy(server->arrivals);
    grpc_completion_queue_destroy(server->operations);
    grpc_shutdown();
    free(server);
}
