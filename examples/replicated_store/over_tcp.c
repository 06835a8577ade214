/*
 * The transport over TCP, as a baseline. It does what a fast TCP server does: a peer has one
 * connection with any number of calls under way, Nagle's algorithm is off, and each pass of the
 * loop makes at most one read and one write on a connection. Like the RPC library, the loop polls
 * for 200 us before it sleeps.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

#include "support.h"
#include "transport.h"

#define SPIN_NS 200000
#define READ_BYTES 65536
#define PEER_TIMEOUT_MS 5000
#define MAX_EVENTS 64

/* Precedes each message. A response has its request's number. */
struct frame {
    uint32_t number, size;
};

struct buffer {
    char *bytes;
    size_t size, capacity;
};

struct call {
    TAILQ_ENTRY(call) link;
    uint32_t number;
    response_handler *done;
    void *context;
};

/* A connection, whichever end opened it. */
struct peer {
    int fd; /* Negative once the connection has failed. */
    bool is_accepted, is_unflushed, awaits_room;
    struct peer *next_unflushed;
    struct buffer input, output;
    TAILQ_HEAD(, call) calls; /* Oldest first, which is the usual order of the responses. */
    uint32_t last_number;
    unsigned references; /* Its socket or its caller, each request, and the unflushed list. */
};

struct request {
    struct peer *peer;
    uint32_t number;
};

static int poller, listener;
static request_handler *serve;
static struct peer *unflushed;

/* Returns room for `size` more bytes. */
static char *reserve(struct buffer *buffer, size_t size)
{
    if (buffer->capacity - buffer->size < size) {
        buffer->capacity = 2 * (buffer->size + size);
        buffer->bytes = must_have(realloc(buffer->bytes, buffer->capacity));
    }
    return buffer->bytes + buffer->size;
}

static void consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

static void release(struct peer *peer)
{
    if (--peer->references)
        return;
    free(peer->input.bytes);
    free(peer->output.bytes);
    free(peer);
}

static void watch(int operation, int fd, uint32_t events, struct peer *peer)
{
    if (epoll_ctl(poller, operation, fd, &(struct epoll_event){events, {.ptr = peer}}))
        err(EXIT_FAILURE, "epoll_ctl");
}

static void set_option(int fd, int level, int name, int value)
{
    if (setsockopt(fd, level, name, &value, sizeof(value)))
        err(EXIT_FAILURE, "setsockopt");
}

static struct peer *add_peer(int fd, bool is_accepted)
{
    struct peer *peer = must_have(malloc(sizeof(*peer)));

    *peer = (struct peer){.fd = fd, .is_accepted = is_accepted, .references = 1};
    TAILQ_INIT(&peer->calls);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, PEER_TIMEOUT_MS);
    watch(EPOLL_CTL_ADD, fd, EPOLLIN, peer);
    return peer;
}

static void end_call(struct peer *peer, struct call *call, const void *bytes, size_t size)
{
    TAILQ_REMOVE(&peer->calls, call, link);
    call->done(call->context, bytes, size);
    free(call);
}

static void disconnect(struct peer *peer)
{
    close(peer->fd);
    peer->fd = -1;
    for (struct call *call = TAILQ_FIRST(&peer->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        end_call(peer, call, NULL, 0);
    }
    if (peer->is_accepted)
        release(peer);
}

/* Returns a socket for "HOST:PORT" or "[IPV6]:PORT". The caller frees `*found`. */
static int open_socket(const char *address, struct addrinfo **found)
{
    const char *colon = strrchr(address, ':');
    size_t brackets = *address == '[';

    if (!colon || (size_t)(colon - address) <= 2 * brackets)
        errx(EXIT_FAILURE, "the address '%s' is not HOST:PORT", address);

    char *host = must_have(strndup(address + brackets, colon - address - 2 * brackets));
    int error = getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, found);
    free(host);
    if (error)
        errx(EXIT_FAILURE, "%s: %s", address, gai_strerror(error));

    int fd = socket((*found)->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0)
        err(EXIT_FAILURE, "socket");
    return fd;
}

void transport_open(const char *address, request_handler *handler)
{
    struct addrinfo *found;

    serve = handler;
    if ((poller = epoll_create1(0)) < 0)
        err(EXIT_FAILURE, "epoll_create1");
    if (!address)
        return;
    listener = open_socket(address, &found);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(listener, found->ai_addr, found->ai_addrlen) || listen(listener, SOMAXCONN))
        err(EXIT_FAILURE, "cannot serve at %s", address);
    freeaddrinfo(found);
    watch(EPOLL_CTL_ADD, listener, EPOLLIN, NULL);
}

struct peer *transport_connect(const char *address)
{
    struct addrinfo *found;
    struct peer *peer = add_peer(open_socket(address, &found), false);

    if (connect(peer->fd, found->ai_addr, found->ai_addrlen) && errno != EINPROGRESS)
        disconnect(peer);
    freeaddrinfo(found);
    return peer;
}

static void flush_later(struct peer *peer)
{
    if (peer->is_unflushed)
        return;
    peer->is_unflushed = true;
    peer->references++;
    peer->next_unflushed = unflushed;
    unflushed = peer;
}

static void queue_message(struct peer *peer, uint32_t number, const void *bytes, size_t size)
{
    struct frame frame = {number, size};
    char *to = reserve(&peer->output, sizeof(frame) + size);

    memcpy(to, &frame, sizeof(frame));
    memcpy(to + sizeof(frame), bytes, size);
    peer->output.size += sizeof(frame) + size;
    flush_later(peer);
}

void transport_call(struct peer *peer, const void *bytes, size_t size, response_handler *done,
                    void *context)
{
    if (peer->fd < 0) {
        done(context, NULL, 0);
        return;
    }

    struct call *call = must_have(malloc(sizeof(*call)));
    *call = (struct call){.number = ++peer->last_number, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&peer->calls, call, link);
    queue_message(peer, call->number, bytes, size);
}

void transport_respond(struct request *request, const void *bytes, size_t size)
{
    queue_message(request->peer, request->number, bytes, size);
    release(request->peer);
    free(request);
}

/* If the write fails, the socket also becomes readable, and receive() then disconnects. */
static void flush(struct peer *peer)
{
    ssize_t sent = send(peer->fd, peer->output.bytes, peer->output.size, MSG_NOSIGNAL);

    if (sent > 0)
        consume(&peer->output, sent);
    if (peer->awaits_room != (peer->output.size > 0)) {
        peer->awaits_room = !peer->awaits_room;
        watch(EPOLL_CTL_MOD, peer->fd, peer->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, peer);
    }
}

static void take_message(struct peer *peer, struct frame frame, const char *bytes)
{
    struct call *call = TAILQ_FIRST(&peer->calls);

    if (peer->is_accepted) {
        struct request *request = must_have(malloc(sizeof(*request)));

        *request = (struct request){peer, frame.number};
        peer->references++;
        serve(request, bytes, frame.size);
        return;
    }
    while (call && call->number != frame.number)
        call = TAILQ_NEXT(call, link);
    if (call)
        end_call(peer, call, bytes, frame.size);
}

/* Returns false if the connection has failed. */
static bool receive(struct peer *peer)
{
    struct buffer *input = &peer->input;
    ssize_t got = recv(peer->fd, reserve(input, READ_BYTES), READ_BYTES, 0);
    struct frame frame;
    size_t used = 0;

    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    for (input->size += got; input->size - used >= sizeof(frame);
         used += sizeof(frame) + frame.size) {
        memcpy(&frame, input->bytes + used, sizeof(frame));
        if (frame.size > MAX_MESSAGE_BYTES)
            return false;
        if (input->size - used - sizeof(frame) < frame.size)
            break;
        take_message(peer, frame, input->bytes + used + sizeof(frame));
    }
    if (used)
        consume(input, used);
    return true;
}

static int wait_for_events(struct epoll_event events[MAX_EVENTS])
{
    uint64_t end_ns = now_ns() + SPIN_NS;
    int count;

    while (!(count = epoll_wait(poller, events, MAX_EVENTS, now_ns() < end_ns ? 0 : -1)))
        sched_yield();
    return count;
}

void transport_run(void)
{
    struct epoll_event events[MAX_EVENTS];

    for (struct peer *peer; (peer = unflushed); release(peer)) {
        unflushed = peer->next_unflushed;
        peer->is_unflushed = false;
        if (peer->fd >= 0)
            flush(peer);
    }
    for (int i = 0, count = wait_for_events(events), fd; i < count; i++) {
        struct peer *peer = events[i].data.ptr;

        if (!peer && (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0)
            add_peer(fd, true);
        if (peer && events[i].events & EPOLLOUT)
            flush_later(peer);
        if (peer && events[i].events & ~EPOLLOUT && !receive(peer))
            disconnect(peer);
    }
}
