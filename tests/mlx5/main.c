/* mlx5-card SOCKET VENDOR_ID [silent-flush]: the card's main loop. card.h describes the card. */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "card.h"

#define MAX_CONTEXTS 256
#define REGISTER_OFFSET (0x800 + CARD_REGISTER * CARD_REGISTER_BYTES)
/* A doorbell cannot wake the card. So the card spins for a while after any work, and then naps. */
#define SPIN_NS (200 * MICROSECOND)
#define NAP_NS (50 * MICROSECOND)

struct card_settings card_settings;
static struct list contexts;
static size_t context_count;

static void open_context(int listener)
{
    struct card_context *context = calloc(1, sizeof(*context));
    struct ucred peer;

    if (!context || ++context_count > MAX_CONTEXTS ||
        (context->socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) < 0 ||
        getsockopt(context->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}))
        err(EXIT_FAILURE, "cannot accept a context");
    context->pid = peer.pid;
    list_init(&context->channels);
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
        list_init(&context->objects[kind]);
    list_append(&contexts, &context->link);
}

static void close_context(struct card_context *context)
{
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
        list_for_each (object, &context->objects[kind], struct object, link)
            object_destroy(object);
    }
    list_for_each (channel, &context->channels, struct event_pipe, link) {
        event_pipe_close(channel);
        free(channel);
    }
    if (context->doorbells) {
        event_pipe_close(&context->async_events);
        munmap((void *)context->doorbells, 4096);
    }
    close(context->socket);
    list_remove(&context->link);
    context_count--;
    free(context);
}

static bool has_rung(const struct card_context *context, size_t offset)
{
    _Atomic uint64_t *doorbell = &context->doorbells[offset / sizeof(uint64_t)];

    return *doorbell && atomic_exchange(doorbell, 0);
}

/*
 * A later doorbell overwrites an earlier one, so the card reads the doorbell records of all the
 * context's queues. Each QP then executes one WQE. Returns whether any did.
 */
static bool serve_queues(struct card_context *context)
{
    bool has_worked = false;

    if (!context->doorbells)
        return false;
    if (has_rung(context, MLX5_CQ_DOORBELL)) {
        list_for_each (cq, &context->objects[OBJECT_CQ], struct card_cq, base.link)
            cq_check_arming(cq);
    }

    bool has_sends = has_rung(context, REGISTER_OFFSET);
    has_sends |= has_rung(context, REGISTER_OFFSET + CARD_REGISTER_BYTES / 2);
    list_for_each (qp, &context->objects[OBJECT_QP], struct card_qp, base.link) {
        if (has_sends)
            requester_read_doorbell(qp);
        has_worked |= requester_step(qp);
        /* Posting a receive rings no doorbell. */
        if (qp->attributes.qp_state == IBV_QPS_ERR)
            responder_flush(qp);
    }
    return has_worked;
}

static void serve_command(struct card_context *context)
{
    struct descriptors passed = {0};
    struct card_request request;
    struct card_reply reply = {0};

    if (message_receive(context->socket, &request, sizeof(request), NULL)) {
        close_context(context);
        return;
    }
    /* A card would have started on what was posted before the command. */
    serve_queues(context);
    reply.error = command_execute(context, &request, reply.response, &passed);
    message_send(context->socket, &reply, sizeof(reply), &passed);
    descriptors_close(&passed);
}

static void serve_sockets(int listener, uint64_t timeout_ns)
{
    struct pollfd sockets[MAX_CONTEXTS + 1] = {{.fd = listener, .events = POLLIN}};
    struct timespec timeout = clock_timespec(timeout_ns);
    size_t count = 1;

    list_for_each (context, &contexts, struct card_context, link)
        sockets[count++] = (struct pollfd){.fd = context->socket, .events = POLLIN};
    if (ppoll(sockets, count, context_count ? &timeout : NULL, NULL) <= 0)
        return;
    count = 1;
    list_for_each (context, &contexts, struct card_context, link) {
        if (sockets[count++].revents)
            serve_command(context);
    }
    if (sockets[0].revents)
        open_context(listener);
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (argc < 3)
        errx(EXIT_FAILURE, "usage: mlx5-card SOCKET VENDOR_ID [silent-flush]");
    card_settings = (struct card_settings){strtoul(argv[2], NULL, 0), argc > 3};
    strncpy(address.sun_path, argv[1], sizeof(address.sun_path) - 1);
    if (bind(listener, (const struct sockaddr *)&address, sizeof(address)) ||
        listen(listener, MAX_CONTEXTS))
        err(EXIT_FAILURE, "%s", argv[1]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_TIMERSLACK, 1);
    list_init(&contexts);
    puts("ready");
    fflush(stdout);
    for (uint64_t worked_ns = 0;;) {
        bool has_worked = false;

        list_for_each (context, &contexts, struct card_context, link)
            has_worked |= serve_queues(context);
        if (has_worked)
            worked_ns = clock_now_ns();
        serve_sockets(listener, clock_now_ns() - worked_ns < SPIN_NS ? 0 : NAP_NS);
    }
}
