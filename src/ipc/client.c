#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "params/terms.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/kernel_file.h"

/* Connecting to a stopped daemon succeeds, so without a timeout every new client would hang. */
#define GREETING_TIMEOUT_MS 10000
/* How often a waiting client checks whether a signal has stopped the daemon. */
#define STOP_CHECK_MS 100
#define SHUTDOWN_TIMEOUT_MS 1000

static int explain_no_daemon(const struct folder *folder, struct reason *reason)
{
    return reason_set(reason, -ECONNREFUSED, "no daemon runs in %.200s; %s", folder->path,
                      folder->is_system
                          ? "ask its operator to start fairverbsd, or set " FOLDER_VARIABLE
                            " to a folder of your own"
                          : "start fairverbsd, or a program under 'fairverbs run'");
}

static int explain_shortage(int error, struct reason *reason)
{
    return reason_set(reason, error, "cannot connect to the daemon: %s%s", strerror(-error),
                      error == -EMFILE ? "; close some, or raise 'ulimit -n'" : "");
}

/* Zero means none. The timeout of sending also bounds connect(), which waits for the backlog. */
static void set_timeouts(int socket, int timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};

    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

/* Returns false if this process cannot see the daemon in /proc. */
static bool is_peer_stopped(int socket)
{
    struct ucred peer = {0};
    char path[32], status[128];

    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    snprintf(path, sizeof(path), "/proc/%d/stat", peer.pid);
    kernel_file_read(AT_FDCWD, path, status, sizeof(status));

    const char *name_end = strrchr(status, ')');
    return name_end && strncmp(name_end, ") T", 3) == 0;
}

/*
 * Returns 0, -EAGAIN after the timeout, or -EHOSTDOWN if the daemon is stopped after a fifth of
 * the timeout. A shorter stop, such as a debugger causes, must not fail a program that starts.
 */
static int await_greeting(int socket, int timeout_ms)
{
    struct pollfd answer = {.fd = socket, .events = POLLIN};
    uint64_t start_ns = clock_now_ns(), timeout_ns = timeout_ms * MILLISECOND;

    while (poll(&answer, 1, STOP_CHECK_MS) <= 0) {
        uint64_t waited_ns = clock_now_ns() - start_ns;

        if (waited_ns >= timeout_ns / 5 && is_peer_stopped(socket))
            return -EHOSTDOWN;
        if (waited_ns >= timeout_ns)
            return -EAGAIN;
    }
    return 0;
}

/* Passes this process's PID namespace, from which the daemon identifies the container. */
static int send_greeting(int socket, struct greeting greeting)
{
    int pid_namespace = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    struct descriptors passed = {{pid_namespace}, pid_namespace >= 0};

    /* A kernel without PID namespaces has no such file. */
    if (pid_namespace < 0 && errno != ENOENT)
        return -errno;

    int error = message_send(socket, &greeting, sizeof(greeting), &passed);
    descriptors_close(&passed);
    /* A daemon that refuses the client may have stopped reading, but still sends its reason. */
    return error == -ECONNRESET ? 0 : error;
}

static int handshake(int socket, const struct folder *folder, struct greeting ours, int timeout_ms,
                     struct reason *reason)
{
    struct sockaddr_un address = folder_socket_address(folder);
    struct greeting theirs = {0};
    struct reply admission = {0};
    int error = 0;

    set_timeouts(socket, timeout_ms);
    if (TEMP_FAILURE_RETRY(connect(socket, (struct sockaddr *)&address, sizeof(address))))
        error = -errno;
    if (!error)
        error = send_greeting(socket, ours);
    if (!error)
        error = await_greeting(socket, timeout_ms);
    if (!error)
        error = message_receive(socket, &theirs, sizeof(theirs), NULL);
    if (!error && theirs.magic == ours.magic && theirs.version == ours.version)
        error = message_receive(socket, &admission, sizeof(admission), NULL);

    if (error == -ENOENT || error == -ECONNREFUSED || error == -ECONNRESET)
        return explain_no_daemon(folder, reason);
    if (error == -EHOSTDOWN)
        return reason_set(reason, -ETIMEDOUT,
                          "the daemon in %.200s is stopped; ask its operator to send it SIGCONT",
                          folder->path);
    if (error == -EAGAIN)
        return reason_set(reason, -ETIMEDOUT,
                          "the daemon in %.200s gave no answer for %g s; see if it is stopped",
                          folder->path, timeout_ms / 1000.0);
    if (is_shortage(error))
        return explain_shortage(error, reason);
    if (error && error != -EPROTO)
        return reason_set(reason, error,
                          "cannot reach the daemon in %.200s: %s; ask the folder's owner for "
                          "access, or set " FOLDER_VARIABLE " to a folder of your own",
                          folder->path, strerror(-error));
    if (error || theirs.magic != ours.magic || theirs.version != ours.version)
        return reason_set(reason, -EPROTONOSUPPORT,
                          "the daemon in %.200s speaks protocol version %u and this program "
                          "version %u; use fairverbs and fairverbsd from the same build",
                          folder->path, theirs.version, ours.version);
    return admission.error ? client_explain(admission.error, &admission, reason) : 0;
}

static int assume_account(int socket, struct reason *reason)
{
    const char *name = secure_getenv(ACCOUNT_VARIABLE);
    struct request request = {.type = REQUEST_ASSUME_ACCOUNT};
    struct reason cause;
    struct reply reply;

    if (!name || !*name)
        return 0;
    if (account_name_parse(name, request.terms.account, &cause))
        return reason_set(reason, -EINVAL, ACCOUNT_VARIABLE ": %s", cause.text);
    return client_ask(socket, &request, &reply, reason);
}

/* With `timeout_ms` zero, only the greeting has a timeout. */
static int connect_with(struct greeting greeting, int timeout_ms, struct reason *reason)
{
    struct folder folder;
    int error = folder_open(&folder, FOLDER_FIND, reason);

    if (is_shortage(error))
        return explain_shortage(error, reason);
    if (error)
        return error == -ENOENT ? explain_no_daemon(&folder, reason) : error;

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        error = explain_shortage(-errno, reason);
    else
        error =
            handshake(fd, &folder, greeting, timeout_ms ? timeout_ms : GREETING_TIMEOUT_MS, reason);
    if (!error) {
        set_timeouts(fd, timeout_ms);
        error = assume_account(fd, reason);
    }
    if (error && fd >= 0)
        close(fd);
    folder_close(&folder);
    return error ? error : fd;
}

const char *client_endpoint(void)
{
    const char *name = secure_getenv(ENDPOINT_VARIABLE);

    return name && *name ? name : NULL;
}

static int attach_vport(int socket, const char *endpoint, struct reason *reason)
{
    struct request request = {.type = REQUEST_ATTACH_VPORT};
    struct reason cause;
    struct reply reply;

    if (tenant_name_parse(endpoint, request.endpoint, &cause))
        return reason_set(reason, -EINVAL, ENDPOINT_VARIABLE ": %s", cause.text);
    return client_ask(socket, &request, &reply, reason);
}

int client_connect_within(int timeout_ms, struct reason *reason)
{
    int socket =
        connect_with((struct greeting){PROTOCOL_MAGIC, PROTOCOL_VERSION}, timeout_ms, reason);
    int error =
        socket >= 0 && client_endpoint() ? attach_vport(socket, client_endpoint(), reason) : 0;

    if (error)
        close(socket);
    return error ? error : socket;
}

int client_connect(struct reason *reason)
{
    return client_connect_within(0, reason);
}

int client_connect_gate(struct reason *reason)
{
    return connect_with((struct greeting){GATE_PROTOCOL_MAGIC, GATE_PROTOCOL_VERSION}, 0, reason);
}

void client_shutdown(int socket)
{
    if (shutdown(socket, SHUT_WR) == 0)
        poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, SHUTDOWN_TIMEOUT_MS);
}

int client_call(int socket, const struct request *request, const struct descriptors *sent,
                struct reply *reply, struct descriptors *received)
{
    int error = message_send(socket, request, sizeof(*request), sent);

    if (!error) {
        error = message_receive(socket, reply, sizeof(*reply), received);
        /*
         * The reply has arrived, but some descriptors have not. The caller notices that from their
         * count, and needs the reply in order to destroy what the request has created.
         */
        if (error == -EMFILE)
            error = 0;
    }
    if (error)
        *reply = (struct reply){.error = error};
    return reply->error;
}

static int explain_failure(int error, const char *message, struct reason *reason)
{
    return reason_set(reason, error, "the daemon could not answer: %.300s",
                      *message ? message : strerror(-error));
}

int client_explain(int error, const struct reply *reply, struct reason *reason)
{
    return reason_set(reason, error, "%s",
                      *reply->reason.text ? reply->reason.text : strerror(-error));
}

int client_ask(int socket, const struct request *request, struct reply *reply,
               struct reason *reason)
{
    int error = client_call(socket, request, NULL, reply, NULL);

    return error ? client_explain(error, reply, reason) : 0;
}

int client_join(int socket, const struct tenant_spec *spec, struct reason *reason)
{
    struct reply reply;

    return client_ask(socket, &(struct request){.type = REQUEST_JOIN, .join = *spec}, &reply,
                      reason);
}

int client_read_terms(int socket, struct terms *terms, struct reason *reason)
{
    struct reply reply;
    int error = client_ask(socket, &(struct request){.type = REQUEST_READ_TERMS}, &reply, reason);

    if (!error)
        *terms = reply.terms;
    return error;
}

int client_read_status(int socket, struct status *status, struct reason *reason)
{
    struct request request = {.type = REQUEST_STATUS};
    struct reply reply;

    if (client_call(socket, &request, NULL, &reply, NULL))
        return explain_failure(reply.error, reply.reason.text, reason);

    status->header = reply.status;
    status->own_tenant = reply.number;

    int error = status_receive(socket, status);
    return error ? explain_failure(error, "", reason) : 0;
}
