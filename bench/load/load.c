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

#include "base/futex.h"
#include "bench/load/oob.h"

/* Raise it with any change to what the two ends tell each other. */
#define MAGIC UINT64_C(0x66766c6f61640001)
#define POLL_NS MILLISECOND
#define START_PATIENCE_NS (600 * SECOND)
#define STOP_PATIENCE_NS (10 * SECOND)

struct load_page {
    alignas(CACHE_LINE) _Atomic uint32_t phase;
};

/* Opens every connection. Those after the first are the workers', and bear the same token. */
struct hello {
    uint64_t magic, token;
};

struct offer {
    struct plan plan;
    uint64_t has_sequel;
};

/* The server's answer to the offer, and later its last word. */
struct load_verdict {
    int64_t error;
    struct reason reason;
    struct tally tally;
};

static int map_shared(struct load *load, uint32_t worker_count, struct reason *reason)
{
    size_t tallies_bytes = worker_count * load->plan.threads * sizeof(struct tally);
    size_t size = sizeof(struct load_page) + tallies_bytes + worker_count * sizeof(struct post);
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return adapter_blame("mmap", reason);
    load->worker_count = worker_count;
    load->shared_bytes = size;
    load->page = shared;
    load->tallies = (struct tally *)(load->page + 1);
    load->posts = (struct post *)((char *)load->tallies + tallies_bytes);
    return 0;
}

/* Takes the socket. The worker closes `foreign`, so that the ends of others are not kept open. */
static int start_worker(struct load *load, enum station_role role, int socket, int foreign,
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
            .phase = &load->page->phase,
            .post = &load->posts[index],
            .tallies = load->tallies + index * load->plan.threads,
        };

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGINT, SIG_IGN);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
        close(STDIN_FILENO);
        close(foreign);
        worker_run(&worker);
    }

    int error = pid < 0 ? adapter_blame("fork", reason) : 0;
    close(socket);
    if (!error)
        load->posts[load->started_count++].pid = pid;
    return error;
}

static void reap(struct post *post)
{
    int status;

    if (!post->pid || waitpid(post->pid, &status, WNOHANG) != post->pid)
        return;
    if (status && !post->error)
        post->error = reason_set(&post->reason, -ECHILD, "a worker died: %s",
                                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    post->pid = 0;
}

static bool peer_has_spoken(const struct load *load)
{
    return poll(&(struct pollfd){.fd = load->peer, .events = POLLIN}, 1, 0) == 1;
}

bool load_is_over(struct load *load)
{
    uint64_t finished_threads = 0;

    for (struct post *post = load->posts; post < load->posts + load->started_count; post++) {
        reap(post);
        if (post->error)
            return true;
        finished_threads += post->finished_threads;
    }
    return peer_has_spoken(load) ||
           (!load->is_server && finished_threads >= load->plan.processes * load->plan.threads);
}

static void set_phase(const struct load *load, enum phase phase)
{
    load->page->phase = phase;
    futex_wake(&load->page->phase);
}

/* Where the kernel schedules by session, the workers' own policy counts only within theirs. */
static void put_session_in_background(void)
{
    int fd = getsid(0) == getpid() ? open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    /* The kernel takes one such write in 100 ms. */
    for (int tries = 0; write(fd, "19", 2) < 0 && errno == EAGAIN && tries < 3; tries++)
        clock_sleep(100 * MILLISECOND);
    close(fd);
}

static int await_workers(struct load *load, struct reason *reason)
{
    uint64_t start_ns = clock_now_ns();

    for (uint32_t ready = 0; ready < load->worker_count;) {
        uint64_t waited_ns = clock_now_ns() - start_ns;

        /* Many loads that start at once must leave the cores to their workers. */
        if (load->posts[ready].is_ready)
            ready++;
        else if (load_is_over(load) || waited_ns > START_PATIENCE_NS)
            return reason_set(reason, -EPIPE, "the load did not get ready");
        else
            clock_sleep(clamp_u64(waited_ns / 8, POLL_NS, 100 * POLL_NS));
    }
    if (load->plan.is_background)
        put_session_in_background();
    load->start_ns = clock_now_ns();
    set_phase(load, PHASE_RUNNING);
    return 0;
}

static void load_init(struct load *load, const struct site *site)
{
    *load = (struct load){.site = *site, .peer = -1};
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL);
}

int load_start(struct load *load, const struct plan *plan, const struct site *site,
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
            error = adapter_blame("socketpair", reason);
        else if ((error = start_worker(load, ROLE_REQUESTER, ends[0], ends[1], reason)))
            close(ends[1]);
        else
            error = start_worker(load, ROLE_RESPONDER, ends[1], -1, reason);
    }
    return error ? error : await_workers(load, reason);
}

static int hear_verdict(struct load *load, struct reason *reason)
{
    struct load_verdict verdict;

    if (!meeting_hear(load->peer, &verdict, sizeof(verdict)))
        return reason_set(
            reason, -EPIPE,
            "the server has gone, or is not a 'fairverbs bench load' of this version");
    load->remote = verdict.tally;
    for (char *each = verdict.reason.text; each < verdict.reason.text + sizeof(verdict.reason);
         each++)
        *each = *each && (*each < ' ' || *each == 0x7f) ? '?' : *each;
    return verdict.error ? reason_set(reason, verdict.error == -EPIPE ? -EPIPE : -EREMOTEIO,
                                      "at the server: %.350s", verdict.reason.text)
                         : 0;
}

static int call(const char *host, uint16_t port, const struct hello *hello, struct reason *reason)
{
    int socket = meeting_connect(host, port, reason);

    if (socket >= 0)
        meeting_tell(socket, hello, sizeof(*hello));
    return socket;
}

int load_start_client(struct load *load, const struct plan *plan, const struct site *site,
                      const char *host, uint16_t port, bool has_sequel, struct reason *reason)
{
    struct hello hello = {MAGIC, (uint64_t)arc4random() << 32 | arc4random()};

    load_init(load, site);
    load->plan = *plan;
    if ((load->peer = call(host, port, &hello, reason)) < 0)
        return load->peer;
    load->site.address = meeting_address(load->peer);
    meeting_tell(load->peer, &(struct offer){*plan, has_sequel}, sizeof(struct offer));

    int error = hear_verdict(load, reason);
    if (!error)
        error = map_shared(load, plan->processes, reason);
    while (!error && load->started_count < load->worker_count) {
        int socket = call(host, port, &hello, reason);

        error =
            socket < 0 ? socket : start_worker(load, ROLE_REQUESTER, socket, load->peer, reason);
    }
    return error ? error : await_workers(load, reason);
}

/* Returns the socket. With a token, callers that bear another are turned away. */
static int answer(int listener, struct hello *hello, struct reason *reason)
{
    for (uint64_t token = hello->token;;) {
        int socket = meeting_accept(listener);

        if (socket < 0)
            return reason_set(reason, socket, "no client came: %s", strerror(-socket));
        if (meeting_hear(socket, hello, sizeof(*hello)) && hello->magic == MAGIC &&
            (!token || hello->token == token))
            return socket;
        close(socket);
        if (!token)
            return reason_set(reason, -EPROTO,
                              "the client is not a 'fairverbs bench load' of this version");
    }
}

int load_start_server(struct load *load, int listener, const struct site *site,
                      const struct demand *bound, struct reason *reason)
{
    struct hello hello = {0};
    struct offer offer;

    load_init(load, site);
    load->is_server = true;
    if ((load->peer = answer(listener, &hello, reason)) < 0)
        return load->peer;
    if (!meeting_hear(load->peer, &offer, sizeof(offer)))
        return reason_set(reason, -EPIPE, "the client left before it had said what it wanted");
    load->site.address = meeting_address(load->peer);
    load->plan = offer.plan;
    load->has_sequel = offer.has_sequel;

    int error = offer.plan.storm ? reason_set(reason, -EINVAL, "a storm needs no server")
                                 : plan_finish(&load->plan, reason);
    if (error || (error = demand_check(&load->plan, bound, reason)) ||
        (error = map_shared(load, load->plan.processes, reason)))
        return error;
    meeting_tell(load->peer, &(struct load_verdict){0}, sizeof(struct load_verdict));
    while (!error && load->started_count < load->worker_count) {
        int socket = answer(listener, &hello, reason);

        error =
            socket < 0 ? socket : start_worker(load, ROLE_RESPONDER, socket, load->peer, reason);
    }
    return error ? error : await_workers(load, reason);
}

void load_read(const struct load *load, struct tally *tally)
{
    uint64_t threads = load->plan.threads;

    *tally = (struct tally){.now_ns = clock_now_ns()};
    for (uint64_t i = 0; i < load->started_count * threads; i++)
        tally_add(tally, &load->tallies[i]);
    for (uint64_t i = 0; i < load->started_count * threads; i++) {
        if (load->tallies[i].requests)
            histogram_add(&tally->latencies_ns, &load->tallies[i].latencies_ns);
    }
    for (const struct post *post = load->posts; post < load->posts + load->started_count; post++)
        tally->cpu_ns += max_u64(post->cpu_ns, post->pid ? clock_process_cpu_ns(post->pid) : 0);
}

static void end_workers(struct load *load, bool is_orderly)
{
    uint64_t deadline_ns = clock_now_ns() + (is_orderly ? STOP_PATIENCE_NS : 10 * POLL_NS);

    set_phase(load, PHASE_STOPPING);
    for (struct post *post = load->posts; post < load->posts + load->started_count; post++) {
        for (reap(post); post->pid && clock_now_ns() < deadline_ns; reap(post))
            clock_sleep(POLL_NS);
        if (post->pid) {
            kill(post->pid, SIGKILL);
            waitpid(post->pid, NULL, 0);
            post->pid = 0;
        }
    }
}

/* That the other end has left is seldom the first cause. */
static int prefer(int error, struct reason *reason, int other, const struct reason *other_reason)
{
    if (!other || (error && (error != -EPIPE || other == -EPIPE)))
        return error;
    *reason = *other_reason;
    return other;
}

static int take_leave(struct load *load, int error, struct tally *last, struct reason *reason)
{
    struct reason theirs;

    if (load->is_server) {
        struct load_verdict verdict = {.error = error, .tally = *last};

        if (error)
            snprintf(verdict.reason.text, sizeof(verdict.reason), "%s", reason->text);
        meeting_tell(load->peer, &verdict, sizeof(verdict));
    } else if (load->page) {
        shutdown(load->peer, SHUT_WR);
        error = prefer(error, reason, hear_verdict(load, &theirs), &theirs);
        load->remote.cpu_ns = 0;
        tally_add(last, &load->remote);
    }
    close(load->peer);
    return error;
}

int load_stop(struct load *load, int error, struct tally *last, struct reason *reason)
{
    *last = (struct tally){0};
    if (load->page) {
        end_workers(load, load->page->phase == PHASE_RUNNING && !load->plan.stopped);
        for (const struct post *post = load->posts; post < load->posts + load->started_count;
             post++)
            error = prefer(error, reason, post->error, &post->reason);
        load_read(load, last);
    }
    if (load->peer >= 0)
        error = take_leave(load, error, last, reason);
    if (load->page)
        munmap(load->page, load->shared_bytes);
    load->page = NULL;
    load->peer = -1;
    return error;
}
