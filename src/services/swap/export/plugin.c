/*
 * The nbdkit plugin. `fairverbs swap export` starts nbdkit with it, and passes the settings in a
 * descriptor.
 *
 * nbdkit calls the request handlers from many threads at once, and the store does the locking. The
 * plugin adds a command thread, which serves the control socket, writes the log and handles
 * shutdown, and a thread that reconnects the kernel. `clients_lock` protects the list of clients,
 * and is taken before the store's lock.
 */
#define NBDKIT_API_VERSION 2
#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <nbdkit-plugin.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/list.h"
#include "base/os/supervisor.h"
#include "base/os/swap_path.h"
#include "base/os/thread.h"
#include "base/units.h"
#include "services/swap/export/export.h"

#define SPARE_HEAP_BYTES (4 * MIB)
/* nbdkit refuses reads and writes of more than twice this. */
#define MAX_REQUEST_BYTES (32 * MIB)
#define SHUTDOWN_POLL_MS 100
#define LOG_POLL_MS 500
#define RECONNECT_INTERVAL_NS (100 * MILLISECOND)
#define THREAD_NAME_SIZE 16

struct nbd_client {
    struct nbd_connection connection; /* First, since it is nbdkit's handle. */
    struct list link;                 /* In `clients`, until the client is disconnected. */
    pid_t first_thread;
    char thread_name[THREAD_NAME_SIZE];
};

static struct swap_state state;
static struct swap_export swap;
static int listener, shutdown_fd;
static pthread_t command_thread, kernel_thread;
static _Thread_local bool is_kernel_request;
static atomic_bool is_shutting_down, is_over, has_parked_threads;
static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list clients = {&clients, &clients};

static int take_settings(const char *key, const char *value)
{
    struct export_settings *settings = &swap.settings;
    uint64_t fd;

    if (strcmp(key, "settings") != 0 || units_parse_count(value, 0, INT32_MAX, &fd) ||
        pread((int)fd, settings, sizeof(*settings), 0) != sizeof(*settings) ||
        strncmp(settings->release, SWAP_RELEASE, sizeof(settings->release)) != 0)
        settings->partition_count = 0;
    else
        close((int)fd);
    return 0;
}

static int check_settings(void)
{
    if (swap.settings.partition_count)
        return 0;
    nbdkit_error("start this by the 'fairverbs swap export' of the same release");
    return -1;
}

static int prepare_process(struct reason *reason)
{
    pthread_attr_t attributes;

    /*
     * nbdkit 1.32 has asked for SIGTERM at its parent's death, on which the export would free its
     * pages.
     */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != swap.settings.supervisor)
        return reason_set(reason, -ESRCH, "the supervisor has died");
    umask(077); /* For the sockets. nbdkit has replaced the umask that it inherited. */
    mallopt(M_ARENA_MAX, 1);
    if (!swap.settings.is_for_swap)
        return 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    return swap_path_enter(reason);
}

/* Locks future mappings, and grows the heap now, so that serving a request needs no new memory. */
static void reserve_memory(void)
{
    mlockall(MCL_FUTURE);
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);

    /* nbdkit allocates each thread's buffer as requests arrive, which is when memory is short. */
    size_t size =
        SPARE_HEAP_BYTES + kernel_threads(swap.settings.charges_by_cgroup) * KERNEL_REQUEST_BYTES;
    void *reserve = malloc(size);

    if (reserve)
        explicit_bzero(reserve, size);
    free(reserve);
}

static int listen_for_commands(struct reason *reason)
{
    struct sockaddr_un address = control_address(swap.settings.socket);

    if ((shutdown_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, SOMAXCONN))
        return reason_set(reason, -errno, "cannot listen at '%s': %s", swap.settings.socket,
                          strerror(errno));
    return 0;
}

static void warn_of_shortage(const struct store *store)
{
    uint64_t size = store->chunk_count * store_chunk_bytes(store), room = 0;

    for (uint32_t i = 0; i < store->link_count; i++)
        room += min_u64(store->links[i].quota_bytes, size);
    if (room < size * swap.settings.replicas)
        log_line("warning: the servers allow %" PRIu64 " MiB, and all copies would take %" PRIu64,
                 room / MIB, size * swap.settings.replicas / MIB);
}

/*
 * The kernel closes a connection before it sends that connection's requests again. The sleep fails
 * if the connection is closed.
 */
static bool is_withdrawn(void)
{
    return is_kernel_request && nbdkit_nanosleep(0, 0) != 0;
}

/* The supervisor starts a successor. */
static void exit_for_lost_device(void)
{
    log_line("the RDMA device has failed, or its daemon has ended");
    _exit(EXIT_FAILURE);
}

/*
 * nbdkit stays in the foreground, so threads that start here are not lost to a fork. A failure does
 * not close the export, because closing would free the pages.
 */
static int get_ready(void)
{
    struct reason reason;

    swap.store.hooks = (struct store_hooks){is_withdrawn, exit_for_lost_device};
    if (prepare_process(&reason) || state_open(&state, swap.settings.state_id, &reason) ||
        listen_for_commands(&reason) || export_open(&swap, &state, &reason)) {
        log_line("%s", reason.text);
        if (listener > 0)
            unlink(control_address(swap.settings.socket).sun_path);
        _exit(EXIT_FAILURE);
    }
    if (swap.settings.is_for_swap)
        reserve_memory();
    if (!swap.store.is_resumed)
        warn_of_shortage(&swap.store);
    return 0;
}

static json_t *handle_request(const struct control_request *request)
{
    return export_handle_request(&swap, request);
}

/*
 * Once nbdkit is shutting down, it no longer tells the plugin when a connection closes. So a client
 * counts only while the connection's first thread exists.
 */
static bool has_clients(void)
{
    bool has_any = false;

    pthread_mutex_lock(&clients_lock);
    list_for_each (client, &clients, struct nbd_client, link)
        has_any |= tgkill(getpid(), client->first_thread, 0) == 0;
    pthread_mutex_unlock(&clients_lock);
    return has_any;
}

/*
 * Call this in the connection's first thread. nbdkit starts the connection's workers from that
 * thread, so the workers inherit the thread's name. The name is the only way to find the client of
 * a worker that has not called the plugin yet.
 */
static void add_client(struct nbd_client *client)
{
    static uint32_t count;

    client->first_thread = gettid();
    pthread_mutex_lock(&clients_lock);
    snprintf(client->thread_name, sizeof(client->thread_name), "nbd-%" PRIu32, ++count);
    list_append(&clients, &client->link);
    pthread_mutex_unlock(&clients_lock);
    prctl(PR_SET_NAME, client->thread_name);
}

/* The caller holds clients_lock. */
static void disconnect(struct nbd_client *client)
{
    if (list_is_linked(&client->link))
        export_disconnect(&client->connection);
    list_remove(&client->link);
}

/* Disconnects the client that the calling thread serves, unless another thread has done so. */
static void disconnect_own_client(void)
{
    char name[THREAD_NAME_SIZE] = "";

    prctl(PR_GET_NAME, name);
    pthread_mutex_lock(&clients_lock);
    list_for_each (client, &clients, struct nbd_client, link) {
        if (strcmp(client->thread_name, name) == 0)
            disconnect(client);
    }
    pthread_mutex_unlock(&clients_lock);
}

/*
 * The SIGABRT handler. nbdkit 1.32.4 and 1.32.5 abort when a client disconnects while several
 * replies are due, which would disconnect every other client. So the aborting thread is parked here
 * for good, and nbdkit never closes its connection. Any other abort proceeds.
 */
static void park_aborting_thread(int number)
{
    bool has_hung_up = nbdkit_nanosleep(0, 0) != 0;

    (void)number;
    if (!has_hung_up)
        return;
    has_parked_threads = true;
    disconnect_own_client();
    log_line("a client hung up in mid-request, which nbdkit takes badly; the export goes on");
    for (;;)
        pause();
}

static void close_export(void)
{
    unlink(control_address(swap.settings.socket).sun_path);
    unlink(swap.settings.socket);
    export_close(&swap);
}

/*
 * Logs each server that has a different secret, once per disconnection. The command thread does
 * this because no request waits for that thread, so it may block on a log.
 */
static void log_wrong_secrets(struct store *store)
{
    static uint64_t logged_disconnections[MAX_SERVERS];

    for (uint32_t i = 0; i < store->link_count; i++) {
        const struct swap_link *link = &store->links[i];

        pthread_mutex_lock(&store->lock);

        struct reason problem = link->problem;
        bool is_new = link->has_wrong_secret && logged_disconnections[i] != link->disconnections;
        if (is_new)
            logged_disconnections[i] = link->disconnections;
        pthread_mutex_unlock(&store->lock);
        if (is_new)
            log_line("the server %s gets no pages: %s", link->name, problem.text);
    }
}

static void *run_command_thread(void *unused)
{
    struct pollfd watched[] = {{listener, POLLIN, 0}, {shutdown_fd, POLLIN, 0}};

    while (!is_over) {
        if (is_shutting_down && !has_clients() && has_parked_threads) {
            close_export(); /* nbdkit would wait forever for the parked threads. */
            _exit(EXIT_SUCCESS);
        }
        if (poll(watched, ARRAY_SIZE(watched), is_shutting_down ? SHUTDOWN_POLL_MS : LOG_POLL_MS) >
                0 &&
            watched[0].revents)
            control_serve(listener, handle_request);
        log_wrong_secrets(&swap.store);
        export_follow_cgroups(&swap, false);
        if (eventfd_read(shutdown_fd, &(eventfd_t){0}))
            continue;
        if (export_is_attached(&swap)) {
            log_line("the kernel still uses this export; run 'fairverbs swap detach' first");
            continue;
        }
        if (has_clients())
            log_line("the export takes no more clients, and ends when those that it has leave");
        is_shutting_down = true;
        nbdkit_shutdown();
    }
    return unused;
}

/* A successor counts as ready only once the kernel has its connections back. */
static void *run_kernel_thread(void *unused)
{
    export_reconnect_kernel(&swap);
    supervisor_report_ready(swap.settings.ready_fd);
    while (swap.settings.is_for_swap && !is_over) {
        clock_sleep(RECONNECT_INTERVAL_NS);
        export_reconnect_kernel(&swap);
    }
    return unused;
}

static void request_shutdown(int number)
{
    int saved = errno;

    (void)number;
    write(shutdown_fd, &(uint64_t){1}, sizeof(uint64_t));
    errno = saved;
}

/*
 * Starts the plugin's threads, and takes over the signals on which nbdkit would exit at once and
 * lose the swapped pages.
 */
static int after_fork(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        sigaction(endings[i],
                  &(struct sigaction){.sa_handler = request_shutdown, .sa_flags = SA_RESTART},
                  NULL);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = park_aborting_thread}, NULL);
    if (thread_start_quiet(&command_thread, "swap-commands", run_command_thread, NULL) ||
        thread_start_quiet(&kernel_thread, "swap-kernel", run_kernel_thread, NULL)) {
        nbdkit_error("cannot start a thread");
        return -1;
    }
    return 0;
}

static void cleanup(void)
{
    /* A signal that came before after_fork() has ended nbdkit. A successor must take over. */
    if (!is_shutting_down)
        _exit(EXIT_FAILURE);
    is_over = true;
    eventfd_write(shutdown_fd, 1);
    pthread_join(command_thread, NULL);
    pthread_join(kernel_thread, NULL);
    close_export();
}

static int list_exports(int is_read_only, int is_tls, struct nbdkit_exports *exports)
{
    (void)is_read_only, (void)is_tls;
    for (uint32_t i = 0; i < swap.settings.partition_count; i++) {
        if (nbdkit_add_export(exports, swap.settings.partitions[i].config.name, NULL))
            return -1;
    }
    return 0;
}

static void *open_connection(int is_read_only)
{
    struct nbd_client *client = calloc(1, sizeof(*client));
    const char *name = nbdkit_export_name();
    struct reason reason = {"no memory"};

    (void)is_read_only;
    if (client && name && export_connect(&swap, name, &client->connection, &reason) == 0) {
        add_client(client);
        return client;
    }
    nbdkit_error("%s", reason.text);
    free(client);
    return NULL;
}

static void close_connection(void *handle)
{
    pthread_mutex_lock(&clients_lock);
    disconnect(handle);
    pthread_mutex_unlock(&clients_lock);
    free(handle);
}

static const struct partition *partition_of(const struct nbd_connection *connection)
{
    return connection->partition;
}

static int64_t get_size(void *connection)
{
    return (int64_t)partition_of(connection)->settings->size_bytes;
}

static int get_block_size(void *connection, uint32_t *least, uint32_t *preferred, uint32_t *most)
{
    (void)connection;
    *least = 1;
    *preferred = SWAP_PAGE_BYTES;
    *most = MAX_REQUEST_BYTES;
    return 0;
}

static int can_multi_conn(void *connection)
{
    (void)connection;
    return 1;
}

/*
 * Converts an error for nbdkit. Nothing is logged, since writing a log can need memory or a disk;
 * the status counts the failures.
 */
static int to_nbdkit_result(int error)
{
    if (error)
        nbdkit_set_error(-error);
    return error ? -1 : 0;
}

static void note_origin(const struct nbd_connection *connection)
{
    is_kernel_request = connection->queue >= 0;
}

static int read_bytes(void *connection, void *bytes, uint32_t size, uint64_t offset, uint32_t flags)
{
    (void)flags;
    note_origin(connection);
    return to_nbdkit_result(store_read(&swap.store, connection_application(connection, offset),
                                       bytes, partition_of(connection)->offset + offset, size));
}

static int write_bytes(void *connection, const void *bytes, uint32_t size, uint64_t offset,
                       uint32_t flags)
{
    (void)flags;
    note_origin(connection);
    return to_nbdkit_result(store_write(&swap.store, connection_application(connection, offset),
                                        bytes, partition_of(connection)->offset + offset, size));
}

static int discard_bytes(void *connection, uint32_t size, uint64_t offset, uint32_t flags)
{
    (void)flags;
    note_origin(connection);
    return to_nbdkit_result(store_discard(&swap.store, connection_application(connection, offset),
                                          partition_of(connection)->offset + offset, size));
}

/*
 * A client that forbids holes relies on the space being allocated. On EOPNOTSUPP, nbdkit writes the
 * zeros itself.
 */
static int zero_bytes(void *connection, uint32_t size, uint64_t offset, uint32_t flags)
{
    return flags & NBDKIT_FLAG_MAY_TRIM ? discard_bytes(connection, size, offset, flags)
                                        : to_nbdkit_result(-EOPNOTSUPP);
}

/* Nothing to do: a write is in the servers' memory before it is acknowledged. */
static int flush(void *connection, uint32_t flags)
{
    (void)flags;
    (void)connection;
    return 0;
}

static struct nbdkit_plugin plugin = {
    .name = "fairverbs",
    .version = FAIRVERBS_VERSION,
    .config = take_settings,
    .config_complete = check_settings,
    .get_ready = get_ready,
    .after_fork = after_fork,
    .cleanup = cleanup,
    .list_exports = list_exports,
    .open = open_connection,
    .close = close_connection,
    .get_size = get_size,
    .block_size = get_block_size,
    .can_multi_conn = can_multi_conn,
    .pread = read_bytes,
    .pwrite = write_bytes,
    .flush = flush,
    .trim = discard_bytes,
    .zero = zero_bytes,
};

NBDKIT_DLL_PUBLIC struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
