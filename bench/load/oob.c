#include "bench/load/oob.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "services/adapter/address.h"

#define CONNECT_TIMEOUT_NS (5 * SECOND)
#define CONNECT_RETRY_NS (20 * MILLISECOND)
/* This is long because the other end may be registering gigabytes. */
#define IO_TIMEOUT_MS 120000

static void turn_on(int socket, int level, int option)
{
    setsockopt(socket, level, option, &(int){1}, sizeof(int));
}

static int open_socket(const struct addrinfo *address, bool listens)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timespec timeout = clock_timespec(CONNECT_TIMEOUT_NS);

    if (fd < 0)
        return -errno;
    turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    turn_on(fd, SOL_SOCKET, SO_KEEPALIVE);
    turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = timeout.tv_sec},
               sizeof(struct timeval));
    if (listens ? bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN)
                : connect(fd, address->ai_addr, address->ai_addrlen)) {
        int error = errno == EINPROGRESS ? -ETIMEDOUT : -errno;

        close(fd);
        return error;
    }
    return fd;
}

static int open_any(const char *host, uint16_t port, bool listens, struct reason *reason)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
    char service[8];
    int fd = -EADDRNOTAVAIL;

    snprintf(service, sizeof(service), "%u", port);

    int failure = getaddrinfo(host, service, &wanted, &found);
    if (failure)
        return reason_set(reason, -EINVAL, "cannot find the host '%.100s': %s", host,
                          gai_strerror(failure));
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = open_socket(each, listens);
    freeaddrinfo(found);
    if (fd < 0)
        reason_set(reason, fd, "cannot %s port %u of %.100s: %s",
                   listens ? "listen on" : "reach a server on", port, host, strerror(-fd));
    return fd;
}

int oob_listen(const char *host, uint16_t port, struct reason *reason)
{
    int fd = open_any(host ? host : "::", port, true, reason);

    return !host && fd == -EAFNOSUPPORT ? open_any("0.0.0.0", port, true, reason) : fd;
}

int oob_connect(const char *host, uint16_t port, struct reason *reason)
{
    uint64_t deadline_ns = clock_now_ns() + CONNECT_TIMEOUT_NS;
    int fd;

    while ((fd = open_any(host, port, false, reason)) == -ECONNREFUSED &&
           clock_now_ns() < deadline_ns)
        clock_sleep(CONNECT_RETRY_NS);
    return fd;
}

static bool await(int socket, short event)
{
    return poll(&(struct pollfd){.fd = socket, .events = event}, 1, IO_TIMEOUT_MS) == 1;
}

int oob_accept(int listener)
{
    if (!await(listener, POLLIN))
        return -ETIMEDOUT;

    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

union ibv_gid oob_local_gid(int socket)
{
    union ip_address own = {0};

    getsockname(socket, &own.any, &(socklen_t){sizeof(own)});
    return address_to_gid(&own);
}

bool oob_send(int socket, const void *message, size_t size)
{
    for (ssize_t sent; size; size -= sent, message = (const char *)message + sent) {
        if (!await(socket, POLLOUT) ||
            (sent = send(socket, message, size, MSG_NOSIGNAL | MSG_DONTWAIT)) <= 0)
            return false;
    }
    return true;
}

bool oob_receive(int socket, void *message, size_t size)
{
    for (ssize_t received; size; size -= received, message = (char *)message + received) {
        if (!await(socket, POLLIN) || (received = recv(socket, message, size, 0)) <= 0)
            return false;
    }
    return true;
}
