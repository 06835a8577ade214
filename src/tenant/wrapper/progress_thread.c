#include "tenant/wrapper/progress_thread.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tenant/common/process.h"
#include "tenant/memory/threads.h"
#include "tenant/wrapper/events.h"
#include "tenant/wrapper/placement.h"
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

/* Indices into `watched`. One daemon socket for each port of each gate follows the first two. */
enum {
    WATCH_WAKE,
    WATCH_CHANNEL,
    WATCH_DAEMONS,
};

#define MAX_LINKS (GATED_MAX_GATES * GATED_MAX_PORTS)

/* What the thread knows of one gate. */
struct gate_watch {
    bool program_drives; /* As of `sampled_ns`, when the program had made `calls_seen` calls. */
    uint32_t calls_seen;
    uint64_t sampled_ns;
    bool was_parked;
    bool program_waits; /* A hidden CQ has had an event, and the program has armed its own CQ. */
    uint64_t check_interval_ns;
    uint64_t due_ns;
};

/* Private to the thread. */
struct progress_state {
    struct gated_context *context;
    struct gate_watch gates[GATED_MAX_GATES];
    uint32_t link_count;
    uint64_t retry_ns[MAX_LINKS]; /* When to look for a daemon again. */
    struct pollfd watched[WATCH_DAEMONS + MAX_LINKS];
};

/*
 * Returns when to drive the gate again. The CQs are armed first, so that no completion is missed
 * between the poll and the sleep.
 */
static uint64_t drive(struct gate *gate, uint64_t now_ns)
{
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

/* Handles one event of a hidden CQ, which cannot be destroyed until the event is acknowledged. */
static void take_event(struct progress_state *state)
{
    struct gated_context *context = state->context;
    struct ibv_cq *hidden;

    if (provider_get_hidden_event(context->channel, &hidden))
        return;

    struct gated_cq *cq = gated_cq_in(context, hidden);
    if (cq) {
        struct thread_gate *gate = gated_cq_lock(cq);
        struct gate_watch *watch = &state->gates[gate->index];

        watch->due_ns = 0;
        watch->program_waits = cq->gate.arming != GATE_UNARMED;
        if (cq->gate.device == hidden) {
            cq->hidden_is_armed = false;
            if (watch->program_waits)
                gated_cq_arm_hidden(cq);
            gate_refresh(&gate->gate);
            gate_reap(&gate->gate, &cq->gate, clock_now_ns());
        }
        gated_cq_unlock(cq);
    }
    SYSTEM(ibv_ack_cq_events)(hidden, 1);
}

/*
 * Decides whether the program calls often enough to drive the gate. Calls come in bursts, so a
 * sample spans at least MIN_CHECK_INTERVAL_NS. A program that has just unparked this thread counts
 * as calling.
 */
static void sample_call_rate(struct gate_watch *watch, const struct thread_gate *gate,
                             uint64_t now_ns)
{
    uint32_t calls = gate->calls - watch->calls_seen;
    uint64_t span_ns = now_ns - watch->sampled_ns;

    if (span_ns < MIN_CHECK_INTERVAL_NS && !watch->was_parked)
        return;
    watch->program_drives = watch->was_parked || calls * MAX_CALL_INTERVAL_NS >= span_ns ||
                            provider_poller_is_waiting(&gate->context->provider);
    watch->calls_seen += calls;
    watch->sampled_ns = now_ns;
}

/* Drives the gate unless the program is doing so. Returns when to check again, or NEVER. */
static uint64_t check_gate(struct gate_watch *watch, struct thread_gate *gate)
{
    uint64_t deadline_ns = NEVER;

    spin_lock(&gate->lock);
    gate_refresh(&gate->gate);

    uint64_t now_ns = clock_now_ns();
    sample_call_rate(watch, gate, now_ns);

    bool program_drives = watch->program_drives && !watch->program_waits;
    watch->program_waits = false;
    watch->check_interval_ns = max_u64(watch->check_interval_ns, MIN_CHECK_INTERVAL_NS);
    if (gate_has_work(&gate->gate))
        deadline_ns =
            program_drives ? now_ns + watch->check_interval_ns : drive(&gate->gate, now_ns);
    watch->check_interval_ns = program_drives
                                   ? min_u64(2 * watch->check_interval_ns, MAX_CHECK_INTERVAL_NS)
                                   : MIN_CHECK_INTERVAL_NS;
    /* Do not park if requests were held recently: the next post would pay for a wake-up. */
    if (deadline_ns == NEVER && gate->has_held)
        deadline_ns = now_ns + watch->check_interval_ns;
    gate->has_held = false;
    gate->has_work = gate_has_work(&gate->gate);
    gate->is_parked = watch->was_parked = deadline_ns == NEVER;
    spin_unlock(&gate->lock);
    return deadline_ns;
}

/* A wake-up does not say which gate has work, so every parked gate is checked after one. */
static uint64_t check_gates(struct progress_state *state)
{
    const struct gated_context *context = state->context;
    uint64_t now_ns = clock_now_ns(), deadline_ns = NEVER;

    for (uint32_t i = 0; i < context->gate_count; i++) {
        struct gate_watch *watch = &state->gates[i];

        if (watch->due_ns <= now_ns || (watch->was_parked && state->watched[WATCH_WAKE].revents))
            watch->due_ns = check_gate(watch, context->gates[i]);
        deadline_ns = min_u64(deadline_ns, watch->due_ns);
    }
    return deadline_ns;
}

/*
 * Work under `control` may wait for the daemon, and may call control verbs. It cannot be paused
 * while pages are moved (memory/threads.h), so the thread counts as the program's meanwhile. Taking
 * the process's lock waits for a move that has already begun.
 */
static void lock_control(struct gated_context *context)
{
    threads_leave();
    process_lock();
    process_unlock();
    pthread_mutex_lock(&context->control);
}

static void unlock_control(struct gated_context *context)
{
    pthread_mutex_unlock(&context->control);
    threads_rejoin();
}

static uint64_t check_daemon_links(struct progress_state *state)
{
    struct gated_context *context = state->context;
    uint64_t deadline_ns = NEVER;

    state->link_count = context->gate_count * context->port_count;
    for (uint32_t i = 0; i < state->link_count; i++) {
        struct daemon_link *link =
            &context->gates[i / context->port_count]->ports[i % context->port_count];
        struct pollfd *watched = &state->watched[WATCH_DAEMONS + i];

        if (watched->revents || (link->socket < 0 && clock_now_ns() >= state->retry_ns[i])) {
            lock_control(context);
            state->retry_ns[i] = daemon_link_recover(link, clock_now_ns());
            unlock_control(context);
            /* The gate's policy may have changed. */
            state->gates[i / context->port_count].due_ns = 0;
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

    ppoll(state->watched, WATCH_DAEMONS + state->link_count, deadline_ns == NEVER ? NULL : &timeout,
          NULL);
    if (state->watched[WATCH_WAKE].revents)
        eventfd_read(state->watched[WATCH_WAKE].fd, &count);
}

static void *run(void *argument)
{
    struct gated_context *context = argument;
    struct progress_state state = {
        .context = context,
        .watched = {[WATCH_WAKE] = {.fd = context->progress.wake_fd, .events = POLLIN},
                    [WATCH_CHANNEL] = {.fd = context->channel->fd, .events = POLLIN}},
    };

    threads_enter();
    prctl(PR_SET_TIMERSLACK, 1);
    while (!context->progress.is_stopping) {
        struct pollfd *channel = &state.watched[WATCH_CHANNEL];

        if (context->has_moves) {
            lock_control(context);
            placement_move_cqs(context);
            unlock_control(context);
        }
        if (context->has_overruns) {
            lock_control(context);
            gated_report_overruns(context);
            unlock_control(context);
        }

        uint64_t deadline_ns = check_daemon_links(&state);
        threads_begin_work();
        if (channel->revents & POLLIN)
            take_event(&state);
        deadline_ns = min_u64(deadline_ns, check_gates(&state));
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
