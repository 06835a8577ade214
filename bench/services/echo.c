/* Echo servers and clients over raw UD and TCP, as baselines. They have no protocol, and spin. */
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "bench/services/service_pair.h"
#include "services/adapter/address.h"
#include "services/datagram/queues.h"

static struct queues queues;

static int open_queues(struct reason *reason)
{
    return queues_open(&queues, &(struct adapter_spec){.port = 1, .gid_index = ANY_GID}, 1024, 0,
                       reason);
}

/* Sends each received datagram back to its sender. Returns how many were sent. */
static size_t echo_arrivals(void)
{
    size_t count;

    if (queues.arrived == queues.taken || packet_io_room(&queues.io) < QUEUES_BATCH)
        queues_poll(&queues);

    const struct datagram *datagrams = queues_peek(&queues, &count);
    count = min_u64(count, packet_io_room(&queues.io));
    for (size_t i = 0; i < count; i++)
        memcpy(queues.io.send(&queues.io, &datagrams[i].from, datagrams[i].size, NULL),
               datagrams[i].bytes, datagrams[i].size);
    queues_consume(&queues, count);
    queues_flush(&queues);
    return count;
}

static int run_raw_server(const struct service_test *test, struct reason *reason)
{
    int error = open_queues(reason);

    (void)test;
    if (error)
        return error;
    service_pair_announce(queues.qp->qp_num);
    while (!queues.has_failed)
        echo_arrivals();
    return reason_set(reason, -EIO, "the device has failed");
}

static int run_raw_client(const struct service_test *test, struct client_run *run,
                          struct reason *reason)
{
    int error = open_queues(reason);
    struct endpoint_address server = queues.io.own.address;

    if (error)
        return error;
    server.qpn = test->server_port;
    for (uint32_t i = 0; i < test->depth; i++)
        memset(queues.io.send(&queues.io, &server, test->request_bytes, NULL), 0,
               test->request_bytes);
    for (bool continues = client_run_continues(run); continues && !queues.has_failed;) {
        size_t count = echo_arrivals();

        if (count && test->depth == 1) {
            continues = client_run_record_response(run);
        } else if (count) {
            run->done += count;
            continues = client_run_continues(run);
        }
    }
    return queues.has_failed ? reason_set(reason, -EIO, "the device has failed") : 0;
}

const struct service_ops raw_echo_ops = {run_raw_server, run_raw_client};

static union ip_address loopback(uint16_t port)
{
    return (union ip_address){.ipv4 = {.sin_family = AF_INET,
                                       .sin_port = htons(port),
                                       .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

static bool set_no_delay(int fd)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0;
}

static bool receive_all(int fd, char *bytes, size_t size)
{
    while (size) {
        ssize_t count = recv(fd, bytes, size, MSG_DONTWAIT);

        if (!count || (count < 0 && errno != EAGAIN))
            return false;
        bytes += count > 0 ? count : 0;
        size -= count > 0 ? count : 0;
    }
    return true;
}

static int run_tcp_server(const struct service_test *test, struct reason *reason)
{
    union ip_address address = loopback(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd;
    char bytes[MAX_MTU_BYTES];

    if (listener < 0 || bind(listener, &address.any, sizeof(address)) || listen(listener, 1) ||
        getsockname(listener, &address.any, &(socklen_t){sizeof(address)}))
        return adapter_error("listening", reason);
    service_pair_announce(ntohs(address.ipv4.sin_port));
    if ((fd = accept(listener, NULL, NULL)) >= 0 && set_no_delay(fd)) {
        while (receive_all(fd, bytes, test->request_bytes))
            send(fd, bytes, test->request_bytes, MSG_NOSIGNAL);
    }
    return reason_set(reason, -EPIPE, "the client has gone");
}

static int run_tcp_client(const struct service_test *test, struct client_run *run,
                          struct reason *reason)
{
    union ip_address address = loopback(test->server_port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char bytes[MAX_MTU_BYTES] = "";

    if (fd < 0 || connect(fd, &address.any, sizeof(address)) || !set_no_delay(fd))
        return adapter_error("connecting", reason);
    client_run_continues(run);
    do {
        if (send(fd, bytes, test->request_bytes, MSG_NOSIGNAL) < 0 ||
            !receive_all(fd, bytes, test->request_bytes))
            return reason_set(reason, -EPIPE, "the server has gone");
    } while (client_run_record_response(run));
    return 0;
}

const struct service_ops tcp_echo_ops = {run_tcp_server, run_tcp_client};
