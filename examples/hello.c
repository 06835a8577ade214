/*
 * A first server and client.
 *
 *   cc hello.c -o hello $(pkg-config --cflags --libs fairverbs-rpc)
 *   fairverbs run -- ./hello &
 *   fairverbs run -- ./hello 127.0.0.1:7000 world
 */
#include <fairverbs/rpc.h>
#include <stdio.h>
#include <string.h>

enum {
    GREET = 1
};

static void greet(struct fv_rpc_request *request, const void *name, size_t size, void *context)
{
    char text[100];

    (void)context;
    snprintf(text, sizeof(text), "hello, %.*s", (int)size, (const char *)name);
    fv_rpc_respond(request, text, strlen(text));
}

int main(int argc, char **argv)
{
    struct fv_rpc_options options = {sizeof(options), .address = argc == 3 ? NULL : ":7000"};
    struct fv_rpc *rpc;
    struct fv_rpc_session *session;
    char text[100];
    ssize_t result;

    if (fv_rpc_open(&options, &rpc) || (argc == 3 && fv_rpc_connect(rpc, argv[1], &session)))
        return fprintf(stderr, "%s\n", fv_rpc_last_error()), 1;
    if (argc == 3)
        result = fv_rpc_call(session, GREET, argv[2], strlen(argv[2]), text, sizeof(text), 0);
    else
        for (result = fv_rpc_handle(rpc, GREET, 0, greet, NULL); !result;)
            result = fv_rpc_run(rpc, FV_RPC_FOREVER);
    fv_rpc_close(rpc);
    if (result < 0)
        return fprintf(stderr, "%s\n", fv_rpc_strerror((int)result)), 1;
    printf("%.*s\n", (int)result, text);
    return 0;
}
