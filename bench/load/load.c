/*
 * A load is a parent process and its forked workers. Each requester worker is paired with one
 * responder worker, over a socketpair on one host or a TCP connection between two. The workers
 * report through one shared mapping: a struct load_page, then each thread's stats, then each
 * worker's status.
 *
 * Between hosts, the parents first speak on a control connection:
 *
 * - The client sends a hello and its plan.
 * - The server checks the plan, and replies.
 * - The client opens one more connection for each worker, with the same hello.
 * - To stop, the client shuts down its side. The server replies again, with its error and its
 *   stats.
 */
#include "bench/load/load.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/os/futex.h"
#include "bench/load/oob.h"

/* Raise this number with any change to the messages between the two ends. */
#define MAGIC UINT64_C(0x66766c6f61640002)
#define POLL_NS MILLISECOND
#define START_TIMEOUT_NS (600 * SECOND)
#define STOP_TIMEOUT_NS (10 * SECOND)

struct load_page {
    alignas(CACHE_LINE) _Atomic uint32_t state; /* An enum load_state, and a futex. */
};

/*
 * The first message on every connection. The random token ties the workers' connections to their
 * control connection.
 */
struct load_hello {
    uint64_t magic, token;
};

struct load_request {
    struct plan plan;
    uint64_t has_next_plan;
};

/* The server's reply to the request, and its final report after the load. */
struct load_reply {
    int64_t error;
    struct reason reason;
    struct load_stats stats;
};

static int map_shared(struct load *load, uint32_t worker_count, struct reason *reason)
{
    size_t stats_bytes = worker_count * load->plan.threads * sizeof(struct load_stats);
    size_t size =
        sizeof(struct load_page) + stats_bytes + worker_count * sizeof(struct worker_status);
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return adapter_error("mmap", reason);
    load->worker_count = worker_count;
    load->shared_bytes = size;
    load->page = shared;
    load->thread_stats = (struct load_stats *)(load->page + 1);
    load->statuses = (struct worker_status *)((char *)load->thread_stats + stats_bytes);
    return 0;
}

/*
 * Forks a worker, which takes over `socket`. The worker closes `unused_socket`, or it would hide
 * the end of that connection from the other side.
 */
static int start_worker(struct load *load, enum load_role role, int socket, int unused_socket,
                        struct reason *reason)
{
    uint32_t index = load->started_count;
    pid_t parent = getpid(), pid = fork();

    if (pid == 0) {
        struct worker worker = {
            .plan = &load->plan,
            .site = load->site,
            .role = role,
            .socket = socket,
            .index = index,
            .count = load->worker_count,
            .state = &load->page->state,
            .status = &load->statuses[index],
            .thread_stats = load->thread_stats + index * load->plan.threads,
        };

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGINT, SIG_IGN);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
        close(STDIN_FILENO);
        close(unused_socket);
        worker_run(&worker);
    }

    int error = pid < 0 ? adapter_error("fork", reason) : 0;
    close(socket);
    if (!error)
        load->statuses[load->started_count++].pid = pid;
    return error;
}

static void reap(struct worker_status *status)
{
    int wait_status;

    if (!status->pid || waitpid(status->pid, &wait_status, WNOHANG) != status->pid)
        return;
    if (wait_status && !status->error)
        status->error =
            reason_set(&status->reason, -ECHILD, "a worker died: %s",
                       WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status)) : "it exited");
    status->pid = 0;
}

static bool peer_is_readable(const struct load *load)
{
    return poll(&(struct pollfd){.fd = load->peer, .events = POLLIN}, 1, 0) == 1;
}

bool load_is_over(struct load *load)
{
    uint64_t finished_threads = 0;

    for (struct worker_status *status = load->statuses;
         status < load->statuses + load->started_count; status++) {
        reap(status);
        if (status->error)
            return true;
        finished_threads += status->finished_threads;
    }
    return peer_is_readable(load) ||
           (!load->is_server && finished_threads >= load->plan.processes * load->plan.threads);
}

static void set_state(const struct load *load, enum load_state state)
{
    load->page->state = state;
    futex_wake(&load->page->state);
}

/*
 * With autogroups the kernel first divides the CPU among sessions, so SCHED_IDLE in the workers
 * counts only within their session. The session therefore gets the highest nice value too.
 */
static void put_session_in_background(void)
{
    int fd = getsid(0) == getpid() ? open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    /* The kernel accepts one such write in 100 ms. */
    for (int tries = 0; write(fd, "19", 2) < 0 && errno == EAGAIN && tries < 3; tries++)
        clock_sleep(100 * MILLISECOND);
    close(fd);
}

static int await_workers(struct load *load, struct reason *reason)
{
    uint64_t start_ns = clock_now_ns();

    for (uint32_t ready = 0; ready < load->worker_count;) {
        uint64_t waited_ns = clock_now_ns() - start_ns;

        /*
         * Poll ever less often, so that many loads which start at once leave the cores to their
         * workers.
         */
        if (load->statuses[ready].is_ready)
            ready++;
        else if (load_is_over(load) || waited_ns > START_TIMEOUT_NS)
            return reason_set(reason, -EPIPE, "the load did not get ready");
        else
            clock_sleep(clamp_u64(waited_ns / 8, POLL_NS, 100 * POLL_NS));
    }
    if (load->plan.is_background)
        put_session_in_background();
    load->start_ns = clock_now_ns();
    set_state(load, LOAD_RUNNING);
    return 0;
}

static void load_init(struct load *load, const struct adapter_spec *site)
{
    *load = (struct load){.site = *site, .peer = -1};
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL);
}

int load_start(struct load *load, const struct plan *plan, const struct adapter_spec *site,
               struct reason *reason)
{
    int ends[2];

    load_init(load, site);
    load->plan = *plan;

    int error = map_shared(load, plan->processes * (plan->storm ? 1 : 2), reason);
    while (!error && load->started_count < load->worker_count) {
        if (plan->storm)
            error = start_worker(load, ROLE_REQUESTER, -1, -1, reason);
        else if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
            error = adapter_error("socketpair", reason);
        else if ((error = start_worker(load, ROLE_REQUESTER, ends[0], ends[1], reason)))
            close(ends[1]);
        else
            error = start_worker(load, ROLE_RESPONDER, ends[1], -1, reason);
    }
    return error ? error : await_workers(load, reason);
}

static int receive_reply(struct load *load, struct reason *reason)
{
    struct load_reply reply;

    if (!oob_receive(load->peer, &reply, sizeof(reply)))
        return reason_set(
            reason, -EPIPE,
            "the server has gone, or is not a 'fairverbs bench load' of this version");
    load->remote = reply.stats;
    for (char *each = reply.reason.text; each < reply.reason.text + sizeof(reply.reason); each++)
        *each = *each && (*each < ' ' || *each == 0x7f) ? '?' : *each;
    return reply.error ? reason_set(reason, reply.error == -EPIPE ? -EPIPE : -EREMOTEIO,
                                    "at the server: %.350s", reply.reason.text)
                       : 0;
}

static int connect_to_server(const char *host, uint16_t port, const struct load_hello *hello,
                             struct reason *reason)
{
    int socket = oob_connect(host, port, reason);

    if (socket >= 0)
        oob_send(socket, hello, sizeof(*hello));
    return socket;
}

int load_start_client(struct load *load, const struct plan *plan, const struct adapter_spec *site,
                      const char *host, uint16_t port, bool has_next_plan, struct reason *reason)
{
    struct load_hello hello = {MAGIC, (uint64_t)arc4random() << 32 | arc4random()};

    load_init(load, site);
    load->plan = *plan;
    if ((load->peer = connect_to_server(host, port, &hello, reason)) < 0)
        return load->peer;
    load->site.address = oob_local_gid(load->peer);
    oob_send(load->peer, &(struct load_request){*plan, has_next_plan}, sizeof(struct load_request));

    int error = receive_reply(load, reason);
    if (!error)
        error = map_shared(load, plan->processes, reason);
    while (!error && load->started_count < load->worker_count) {
        int socket = connect_to_server(host, port, &hello, reason);

        error =
            socket < 0 ? socket : start_worker(load, ROLE_REQUESTER, socket, load->peer, reason);
    }
    return error ? error : await_workers(load, reason);
}

/*
 * Returns an accepted socket whose hello has been read. If `hello` already has a token, connections
 * with any other token are closed.
 */
static int accept_client(int listener, struct load_hello *hello, struct reason *reason)
{
    for (uint64_t token = hello->token;;) {
        int socket = oob_accept(listener);

        if (socket < 0)
            return reason_set(reason, socket, "no client came: %s", strerror(-socket));
        if (oob_receive(socket, hello, sizeof(*hello)) && hello->magic == MAGIC &&
            (!token || hello->token == token))
            return socket;
        close(socket);
        if (!token)
            return reason_set(reason, -EPROTO,
                              "the client is not a 'fairverbs bench load' of this version");
    }
}

int load_start_server(struct load *load, int listener, const struct adapter_spec *site,
                      const struct load_footprint *bound, struct reason *reason)
{
    struct load_hello hello = {0};
    struct load_request request;

    load_init(load, site);
    load->is_server = true;
    if ((load->peer = accept_client(listener, &hello, reason)) < 0)
        return load->peer;
    if (!oob_receive(load->peer, &request, sizeof(request)))
        return reason_set(reason, -EPIPE, "the client left before it had said what it wanted");
    load->site.address = oob_local_gid(load->peer);
    load->plan = request.plan;
    load->has_next_plan = request.has_next_plan;

    int error = request.plan.storm ? reason_set(reason, -EINVAL, "a storm needs no server")
                                   : plan_finish(&load->plan, reason);
    if (error || (error = footprint_check(&load->plan, bound, reason)) ||
        (error = map_shared(load, load->plan.processes, reason)))
        return error;
    oob_send(load->peer, &(struct load_reply){0}, sizeof(struct load_reply));
    while (!error && load->started_count < load->worker_count) {
        int socket = accept_client(listener, &hello, reason);

        error =
            socket < 0 ? socket : start_worker(load, ROLE_RESPONDER, socket, load->peer, reason);
    }
    return error ? error : await_workers(load, reason);
}

void load_read(const struct load *load, struct load_stats *stats)
{
    uint64_t threads = load->plan.threads;

    *stats = (struct load_stats){.now_ns = clock_now_ns()};
    for (uint64_t i = 0; i < load->started_count * threads; i++)
        load_stats_add(stats, &load->thread_stats[i]);
    for (uint64_t i = 0; i < load->started_count * threads; i++) {
        if (load->thread_stats[i].requests)
            histogram_add(&stats->latencies_ns, &load->thread_stats[i].latencies_ns);
    }
    for (const struct worker_status *status = load->statuses;
         status < load->statuses + load->started_count; status++)
        stats->cpu_ns +=
            max_u64(status->cpu_ns, status->pid ? clock_process_cpu_ns(status->pid) : 0);
}

static void end_workers(struct load *load, bool is_orderly)
{
    uint64_t deadline_ns = clock_now_ns() + (is_orderly ? STOP_TIMEOUT_NS : 10 * POLL_NS);

    set_state(load, LOAD_STOPPING);
    for (struct worker_status *status = load->statuses;
         status < load->statuses + load->started_count; status++) {
        for (reap(status); status->pid && clock_now_ns() < deadline_ns; reap(status))
            clock_sleep(POLL_NS);
        if (status->pid) {
            kill(status->pid, SIGKILL);
            waitpid(status->pid, NULL, 0);
            status->pid = 0;
        }
    }
}

/*
 * Chooses between two errors. -EPIPE only says that the other end has left, so any other error is
 * more likely to be the cause.
 */
static int prefer_first_cause(int error, struct reason *reason, int other,
                              const struct reason *other_reason)
{
    if (!other || (error && (error != -EPIPE || other == -EPIPE)))
        return error;
    *reason = *other_reason;
    return other;
}

static int finish_with_peer(struct load *load, int error, struct load_stats *last,
                            struct reason *reason)
{
    struct reason remote_reason;

    if (load->is_server) {
        struct load_reply reply = {.error = error, .stats = *last};

        if (error)
            snprintf(reply.reason.text, sizeof(reply.reason), "%s", reason->text);
        oob_send(load->peer, &reply, sizeof(reply));
    } else if (load->page) {
        shutdown(load->peer, SHUT_WR);
        error =
            prefer_first_cause(error, reason, receive_reply(load, &remote_reason), &remote_reason);
        load->remote.cpu_ns = 0;
        load_stats_add(last, &load->remote);
    }
    close(load->peer);
    return error;
}

int load_stop(struct load *load, int error, struct load_stats *last, struct reason *reason)
{
    *last = (struct load_stats){0};
    if (load->page) {
        end_workers(load, load->page->state == LOAD_RUNNING && !load->plan.stopped);
        for (const struct worker_status *status = load->statuses;
             status < load->statuses + load->started_count; status++)
            error = prefer_first_cause(error, reason, status->error, &status->reason);
        load_read(load, last);
    }
    if (load->peer >= 0)
        error = finish_with_peer(load, error, last, reason);
    if (load->page)
        munmap(load->page, load->shared_bytes);
    load->page = NULL;
    load->peer = -1;
    return error;
}
