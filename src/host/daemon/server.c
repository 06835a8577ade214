#include "host/daemon/server.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "host/daemon/session.h"
#include "host/policy/reload.h"
#include "ipc/message.h"

#define SESSION_STACK_SIZE (256 * KIB)
/*
 * If accept() fails for lack of descriptors, the listener stays readable. Sleep, to avoid spinning.
 */
#define ACCEPT_RETRY_NS (100 * MILLISECOND)
/* The limit on connections whose account is not yet known, and which no quota therefore bounds. */
#define MAX_PENDING_ACCEPTS 8

struct control_server {
    struct daemon *daemon;
    sem_t pending_accepts;
    struct list connections;
    int ended_fd;    /* An eventfd that a connection's thread writes as it ends. */
    int stopping_fd; /* An eventfd that is written when the daemon stops. */
    /*
     * Closed at the limit of open files, so that one client can be accepted and told of the limit.
     */
    int spare_fd;
    bool is_refusing; /* The last accept failed, and that has been logged. */
};

struct client_connection {
    struct list link;
    struct control_server *server;
    int socket;
    pthread_t thread;
    atomic_bool has_ended;
};

static void *serve_connection(void *argument)
{
    struct client_connection *connection = argument;
    struct control_server *server = connection->server;

    session_serve(server->daemon, connection->socket, &server->pending_accepts,
                  server->stopping_fd);
    connection->has_ended = true;
    eventfd_write(server->ended_fd, 1);
    return NULL;
}

static int start_connection(struct control_server *server, int socket)
{
    struct client_connection *connection = calloc(1, sizeof(*connection));
    pthread_attr_t attributes;

    if (!connection)
        return -ENOMEM;
    connection->server = server;
    connection->socket = socket;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SESSION_STACK_SIZE);

    TEMP_FAILURE_RETRY(sem_wait(&server->pending_accepts));

    int error = -pthread_create(&connection->thread, &attributes, serve_connection, connection);
    pthread_attr_destroy(&attributes);
    if (error) {
        sem_post(&server->pending_accepts);
        free(connection);
    } else {
        list_append(&server->connections, &connection->link);
    }
    return error;
}

static void reject_client(int socket, int error)
{
    struct reason reason;

    reason_set(&reason, error,
               "the daemon cannot take more clients: %s; ask its operator to raise its limits",
               strerror(-error));
    session_reject(socket, -ENOMEM, &reason);
    close(socket);
}

static void accept_client(struct control_server *server, int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    int error = socket < 0 ? -errno : start_connection(server, socket);

    if (socket < 0 && (error == -EAGAIN || error == -ECONNABORTED))
        return;
    if (error && !server->is_refusing)
        log_line("cannot take more clients: %s; raise the limits on open files and threads",
                 strerror(-error));
    server->is_refusing = error;
    if (socket < 0 && server->spare_fd >= 0) {
        close(server->spare_fd);
        socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        server->spare_fd = -1;
    }
    if (error && socket >= 0)
        reject_client(socket, error);
    if (server->spare_fd < 0)
        server->spare_fd = eventfd(0, EFD_CLOEXEC);
    if (socket < 0)
        clock_sleep(ACCEPT_RETRY_NS);
}

static void free_connection(struct client_connection *connection)
{
    pthread_join(connection->thread, NULL);
    list_remove(&connection->link);
    close(connection->socket);
    free(connection);
}

static void free_ended_connections(struct control_server *server)
{
    eventfd_t count;

    eventfd_read(server->ended_fd, &count);
    list_for_each (connection, &server->connections, struct client_connection, link) {
        if (connection->has_ended)
            free_connection(connection);
    }
    if (list_is_empty(&server->connections))
        malloc_trim(0);
}

/* Returns false if the daemon must stop. */
static bool handle_signal(struct control_server *server, int signals)
{
    struct signalfd_siginfo signal;
    struct reason reason;

    if (read(signals, &signal, sizeof(signal)) != sizeof(signal) || signal.ssi_signo != SIGHUP)
        return false;
    if (reload_policy(&server->daemon->policy, &reason))
        log_line("%s; the running policy stays", reason.text);
    else
        log_line_always("policy: uid %u (pid %u) reloaded %.200s", signal.ssi_uid, signal.ssi_pid,
                        server->daemon->settings->file_path);
    return true;
}

/*
 * Tells systemd's watchdog that the daemon works, if the time has come. The engine must have taken
 * a step, and the locks that every client needs must have been free. Returns when the next report
 * is due.
 */
static uint64_t report_to_watchdog(struct daemon *daemon, uint64_t due_ns)
{
    uint64_t timeout_us;

    if (clock_now_ns() < due_ns)
        return due_ns;
    if (sd_watchdog_enabled(false, &timeout_us) <= 0)
        return NEVER;
    engine_sync(daemon->nic->engine);
    pthread_mutex_lock(&daemon->registry.lock);
    pthread_mutex_lock(&daemon->ports.governors.lock);
    pthread_mutex_unlock(&daemon->ports.governors.lock);
    pthread_mutex_unlock(&daemon->registry.lock);
    sd_notify(false, "WATCHDOG=1");
    return clock_now_ns() + timeout_us * MICROSECOND / 3;
}

static void serve(struct control_server *server, int listener, int signals, uint64_t idle_exit_ns)
{
    struct pollfd watched[] = {
        {.fd = signals, .events = POLLIN},
        {.fd = server->ended_fd, .events = POLLIN},
        {.fd = listener, .events = POLLIN},
        {.fd = server->daemon->binding_watch.fd, .events = POLLIN},
    };
    uint64_t watchdog_ns = 0, active_ns = clock_now_ns();

    for (;;) {
        bool may_exit = idle_exit_ns && list_is_empty(&server->connections);
        uint64_t exit_ns = may_exit ? active_ns + idle_exit_ns : NEVER;

        watchdog_ns = report_to_watchdog(server->daemon, watchdog_ns);

        uint64_t wake_ns = min_u64(exit_ns, watchdog_ns);
        struct timespec timeout = clock_timespec(wake_ns - min_u64(wake_ns, clock_now_ns()));
        int ready = ppoll(watched, ARRAY_SIZE(watched), wake_ns == NEVER ? NULL : &timeout, NULL);

        if (ready == 0 && wake_ns == exit_ns)
            return;
        if (ready <= 0)
            continue;
        active_ns = clock_now_ns();
        if (watched[0].revents && !handle_signal(server, signals))
            return;
        /* A binding that was made before a client connected must apply to that client. */
        binding_watch_update(&server->daemon->binding_watch);
        if (watched[1].revents)
            free_ended_connections(server);
        if (watched[2].revents)
            accept_client(server, listener);
    }
}

int server_run(struct daemon *daemon, int listener, const sigset_t *caught, uint64_t idle_exit_ns)
{
    struct control_server server = {.daemon = daemon,
                                    .ended_fd = eventfd(0, EFD_CLOEXEC),
                                    .stopping_fd = eventfd(0, EFD_CLOEXEC),
                                    .spare_fd = eventfd(0, EFD_CLOEXEC)};
    int signals = signalfd(-1, caught, SFD_CLOEXEC);
    int error = signals < 0 || server.ended_fd < 0 || server.stopping_fd < 0 ? -errno : 0;

    list_init(&server.connections);
    sem_init(&server.pending_accepts, 0, MAX_PENDING_ACCEPTS);
    if (!error)
        serve(&server, listener, signals, idle_exit_ns);
    eventfd_write(server.stopping_fd, 1);
    list_for_each (connection, &server.connections, struct client_connection, link)
        shutdown(connection->socket, SHUT_RDWR);
    list_for_each (connection, &server.connections, struct client_connection, link)
        free_connection(connection);
    descriptors_close(
        &(struct descriptors){{signals, server.ended_fd, server.stopping_fd, server.spare_fd}, 4});
    return error;
}
