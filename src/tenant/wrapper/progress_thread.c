#include "tenant/wrapper/progress_thread.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tenant/common/process.h"
#include "tenant/memory/threads.h"
#include "tenant/wrapper/poll.h"

/*
 * While the program drives the gate, the interval between checks doubles, because each check may
 * take the program's core.
 */
#define MIN_CHECK_INTERVAL_NS (200 * MICROSECOND)
#define MAX_CHECK_INTERVAL_NS (8 * MILLISECOND)
/* A program that calls less often than this, on average, would leave its window empty. */
#define MAX_CALL_INTERVAL_NS (200 * MICROSECOND)
/* A hidden CQ on the program's channel cannot wake this thread, so the thread polls that CQ. */
#define POLL_INTERVAL_NS (100 * MICROSECOND)
/* A new policy may release held requests, and the daemon sends no wake-up for it. */
#define MAX_SLEEP_NS (10 * MILLISECOND)

/* Indices into `watched`. One daemon socket for each port follows the first two. */
enum {
    WATCH_WAKE,
    WATCH_CHANNEL,
    WATCH_DAEMONS,
};

/* Private to the thread. */
struct progress_state {
    struct gated_context *context;
    bool program_drives; /* As of `sampled_ns`, when the program had made `calls_seen` calls. */
    uint32_t calls_seen;
    uint64_t sampled_ns;
    bool was_parked;
    uint64_t check_interval_ns;
    uint64_t retry_ns[GATED_MAX_PORTS]; /* When to look for a daemon again. */
    struct pollfd watched[WATCH_DAEMONS + GATED_MAX_PORTS];
};

/*
 * Returns when to drive the gate again. The CQs are armed first, so that no completion is missed
 * between the poll and the sleep.
 */
static uint64_t drive(struct gated_context *context, uint64_t now_ns)
{
    struct gate *gate = &context->gate;

    list_for_each (cq, &gate->busy_cqs, struct gated_cq, gate.busy_link) {
        if (!cq->shares_channel)
            gated_cq_arm_hidden(cq);
    }

    uint64_t deadline_ns = gate_progress(gate, now_ns);
    list_for_each (cq, &gate->busy_cqs, struct gated_cq, gate.busy_link) {
        if (!cq->hidden_is_armed)
            deadline_ns =
                min_u64(deadline_ns, cq->shares_channel ? now_ns + POLL_INTERVAL_NS : now_ns);
    }
    return min_u64(deadline_ns, now_ns + MAX_SLEEP_NS);
}

/*
 * Handles one event of a hidden CQ. Returns whether the program has armed the corresponding CQ. The
 * hidden CQ cannot be destroyed until its event is acknowledged.
 */
static bool take_event(struct gated_context *context)
{
    struct ibv_cq *hidden;
    void *unused;

    if (PROVIDER(context->provider.verbs, get_cq_event)(context->channel, &hidden, &unused))
        return false;
    spin_lock(&context->lock);

    struct gated_cq *cq = gated_cq_in(context, hidden);
    bool program_waits = cq && cq->gate.arming != GATE_UNARMED;
    if (cq && cq->gate.device == hidden) {
        cq->hidden_is_armed = false;
        if (program_waits)
            gated_cq_arm_hidden(cq);
        gate_refresh(&context->gate);
        gate_reap(&context->gate, &cq->gate, clock_now_ns());
    }
    spin_unlock(&context->lock);
    SYSTEM(ibv_ack_cq_events)(hidden, 1);
    return program_waits;
}

/*
 * Decides whether the program calls often enough to drive the gate. Calls come in bursts, so a
 * sample spans at least MIN_CHECK_INTERVAL_NS. A program that has just unparked this thread counts
 * as calling.
 */
static void sample_call_rate(struct progress_state *state, uint64_t now_ns)
{
    const struct gated_context *context = state->context;
    uint32_t calls = context->progress.calls - state->calls_seen;
    uint64_t span_ns = now_ns - state->sampled_ns;

    if (span_ns < MIN_CHECK_INTERVAL_NS && !state->was_parked)
        return;
    state->program_drives = state->was_parked || calls * MAX_CALL_INTERVAL_NS >= span_ns ||
                            provider_poller_is_waiting(&context->provider);
    state->calls_seen += calls;
    state->sampled_ns = now_ns;
}

/* Drives the gate unless the program is doing so. Returns when to check again, or NEVER. */
static uint64_t check_gate(struct progress_state *state, bool program_waits)
{
    struct gated_context *context = state->context;
    struct progress_thread *progress = &context->progress;
    uint64_t deadline_ns = NEVER;

    spin_lock(&context->lock);
    gate_refresh(&context->gate);

    uint64_t now_ns = clock_now_ns();
    sample_call_rate(state, now_ns);

    bool program_drives = state->program_drives && !program_waits;
    if (gate_has_work(&context->gate))
        deadline_ns = program_drives ? now_ns + state->check_interval_ns : drive(context, now_ns);
    state->check_interval_ns = program_drives
                                   ? min_u64(2 * state->check_interval_ns, MAX_CHECK_INTERVAL_NS)
                                   : MIN_CHECK_INTERVAL_NS;
    /* Do not park if requests were held recently: the next post would pay for a wake-up. */
    if (deadline_ns == NEVER && progress->has_held)
        deadline_ns = now_ns + state->check_interval_ns;
    progress->has_held = false;
    context->has_work = gate_has_work(&context->gate);
    progress->is_parked = state->was_parked = deadline_ns == NEVER;
    spin_unlock(&context->lock);
    return deadline_ns;
}

static uint64_t check_daemon_links(struct progress_state *state)
{
    struct gated_context *context = state->context;
    uint64_t deadline_ns = NEVER;

    for (uint32_t i = 0; i < context->port_count; i++) {
        struct daemon_link *link = &context->ports[i];
        struct pollfd *watched = &state->watched[WATCH_DAEMONS + i];
        uint64_t now_ns = clock_now_ns();

        if (watched->revents || (link->socket < 0 && now_ns >= state->retry_ns[i])) {
            pthread_mutex_lock(&context->control);
            state->retry_ns[i] = daemon_link_recover(link, now_ns);
            pthread_mutex_unlock(&context->control);
        }
        /* With no events requested, a hang-up wakes the thread and a reply does not. */
        *watched = (struct pollfd){.fd = link->socket};
        if (link->socket < 0)
            deadline_ns = min_u64(deadline_ns, state->retry_ns[i]);
    }
    return deadline_ns;
}

static void sleep_until(struct progress_state *state, uint64_t deadline_ns)
{
    struct timespec timeout = clock_timespec(deadline_ns - min_u64(deadline_ns, clock_now_ns()));
    eventfd_t count;

    ppoll(state->watched, WATCH_DAEMONS + state->context->port_count,
          deadline_ns == NEVER ? NULL : &timeout, NULL);
    if (state->watched[WATCH_WAKE].revents)
        eventfd_read(state->watched[WATCH_WAKE].fd, &count);
}

static void *run(void *argument)
{
    struct gated_context *context = argument;
    struct progress_state state = {
        .context = context,
        .check_interval_ns = MIN_CHECK_INTERVAL_NS,
        .watched = {[WATCH_WAKE] = {.fd = context->progress.wake_fd, .events = POLLIN},
                    [WATCH_CHANNEL] = {.fd = context->channel->fd, .events = POLLIN}},
    };

    threads_enter();
    prctl(PR_SET_TIMERSLACK, 1);
    while (!context->progress.is_stopping) {
        struct pollfd *channel = &state.watched[WATCH_CHANNEL];
        uint64_t deadline_ns = check_daemon_links(&state);

        threads_begin_work();
        bool program_waits = (channel->revents & POLLIN) && take_event(context);
        deadline_ns = min_u64(deadline_ns, check_gate(&state, program_waits));
        threads_end_work();
        /* After a real device is removed, its channel reports an error for ever. */
        if (channel->revents & (POLLERR | POLLHUP))
            channel->fd = -1;
        sleep_until(&state, deadline_ns);
    }
    threads_leave();
    return NULL;
}

int progress_thread_start(struct gated_context *context)
{
    struct progress_thread *progress = &context->progress;

    progress->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (progress->wake_fd < 0)
        return -errno;
    process_lock();
    int error = threads_start(&progress->thread, run, context);
    process_unlock();
    progress->has_thread = !error;
    return error;
}

void progress_thread_close(struct progress_thread *progress)
{
    if (progress->wake_fd >= 0)
        close(progress->wake_fd);
    progress->wake_fd = -1;
    progress->has_thread = false;
}

void progress_thread_stop(struct progress_thread *progress)
{
    progress->is_stopping = true;
    gated_wake_progress_thread(progress);
    if (progress->has_thread)
        pthread_join(progress->thread, NULL);
    progress_thread_close(progress);
}
