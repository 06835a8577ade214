#include "host/nic/nic.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "host/nic/control/links.h"
#include "host/nic/port/arbiter.h"
#include "host/nic/wire/receive.h"

/* Polling for packets takes a system call, so a busy engine polls no more often than this. */
#define POLL_GAP_NS (2 * MICROSECOND)

/*
 * Returns whether any packet arrived. A busy engine waits at least as long as the last poll took
 * before it polls again, so a flood of packets gets at most half of the engine's time.
 */
static bool poll_links(struct nic *nic)
{
    struct engine *engine = nic->engine;
    bool received = false;

    if (likely(!nic->link_count) || (engine->is_busy && engine->now_ns < engine->next_poll_ns))
        return false;
    for (uint32_t i = 0; i < nic->link_count; i++)
        received |= receive_poll(nic, nic->links[i]);

    uint64_t cost_ns = engine_advance_clock(engine);
    engine->next_poll_ns = engine->now_ns + max_u64(cost_ns, POLL_GAP_NS);
    if (received) {
        engine->counters.receive_ns += cost_ns;
        engine_note_packets(engine);
    }
    return received;
}

static void fire_timers(struct engine *engine, struct heap *timers)
{
    if (likely(timer_next_deadline_ns(timers) > engine->now_ns))
        return;

    engine->last_woken_job = NULL;
    do {
        struct timer *timer = container_of(timers->least, struct timer, node);

        timer_cancel(timers, timer);
        timer->fire(timer);
    } while (timer_next_deadline_ns(timers) <= engine->now_ns);
    /*
     * Charge the time spent in timers to the last job that they woke, and not to the next turn. On
     * average that charges the tenant with the most timers.
     */
    uint64_t cost_ns = engine_advance_clock(engine);
    engine->counters.timer_ns += cost_ns;
    if (engine->last_woken_job)
        job_charge_outside_turn(engine->last_woken_job, cost_ns);
}

/* Gives out one turn, or without an engine queue one turn on each ready port. Returns whether it
 * gave any. */
static bool serve_ports(struct nic *nic)
{
    bool served = false;

    if (unlikely(nic->engine_queue.is_in_use))
        return engine_queue_serve(&nic->engine_queue);
    for (uint32_t i = 0; i < nic->port_count; i++) {
        if (port_ready_ns(&nic->ports[i]) <= nic->engine->now_ns) {
            arbiter_serve(&nic->ports[i], run_queues_choose(&nic->ports[i], NULL));
            served = true;
        }
    }
    return served;
}

bool nic_step(struct nic *nic)
{
    struct engine *engine = nic->engine;
    bool received = poll_links(nic);

    fire_timers(engine, &engine->deferrable_timers);
    fire_timers(engine, &engine->timers);
    doorbell_poller_scan(&engine->poller);
    engine->is_busy = serve_ports(nic);
    staging_publish(engine);
    return engine->is_busy || received;
}

static uint64_t next_deadline_ns(const struct nic *nic)
{
    uint64_t deadline_ns = timer_next_deadline_ns(&nic->engine->timers);

    for (uint32_t i = 0; i < nic->port_count; i++)
        deadline_ns = min_u64(deadline_ns, port_ready_ns(&nic->ports[i]));
    return deadline_ns;
}

static void *run(void *argument)
{
    struct nic *nic = argument;
    struct engine *engine = nic->engine;

    prctl(PR_SET_NAME, "fv-engine");
    prctl(PR_SET_TIMERSLACK, 1);
    cores_update(&engine->cores);
    engine->now_ns = clock_now_ns();
    for (;;) {
        if (unlikely(atomic_load_explicit(&engine->calls, memory_order_relaxed))) {
            engine_run_calls(engine);
            if (engine->stopping)
                break;
        }
        if (nic_step(nic))
            engine->idling.worked_ns = engine->now_ns;
        else
            engine_idle(engine, next_deadline_ns(nic));
    }
    return NULL;
}

struct nic *nic_create(const struct device_description *devices, uint32_t device_count,
                       const struct peer_list *allowed, struct reason *reason)
{
    struct nic *nic = calloc(1, sizeof(*nic));
    int error = nic ? engine_create(&nic->engine, job_wake) : -ENOMEM;

    if (error) {
        reason_set(reason, error, "cannot make the engine: %s", strerror(-error));
        free(nic);
        return NULL;
    }
    overlay_init(&nic->overlay, nic->engine);
    pthread_mutex_init(&nic->xrc_lock, NULL);
    list_init(&nic->xrc_domains);
    pthread_mutex_init(&nic->ip_lock, NULL);
    for (uint32_t i = 0; i < device_count; i++) {
        struct port *port = &nic->ports[nic->port_count++];

        port_init(port, nic->engine, &devices[i]);
        port->nic = nic;
        if (links_attach(port, allowed, reason)) {
            nic_destroy(nic);
            return NULL;
        }
    }
    engine_queue_init(&nic->engine_queue, nic->ports, nic->port_count);
    return nic;
}

void nic_set_model(struct nic *nic, uint32_t port_index, const struct port_model *model)
{
    port_set_model(&nic->ports[port_index], model);
    nic->engine->slack_ns = NEVER;
    for (uint32_t i = 0; i < nic->port_count; i++)
        nic->engine->slack_ns = min_u64(nic->engine->slack_ns, port_slack_ns(&nic->ports[i]));
}

int nic_start(struct nic *nic, int engine_cpu)
{
    return engine_start(nic->engine, engine_cpu, run, nic);
}

void nic_destroy(struct nic *nic)
{
    engine_stop(nic->engine);
    links_close(nic);
    engine_destroy(nic->engine);
    free(nic);
}
