#include "host/nic/port/engine_queue.h"

#include "host/nic/port/arbiter.h"

/* A port that is this far behind its link rate is limited by the engine. */
#define LATE_NS (WIRE_CATCH_UP_NS / 2)

void engine_queue_init(struct engine_queue *queue, struct port *ports, uint32_t port_count)
{
    *queue = (struct engine_queue){.ports = ports, .port_count = port_count};
    fair_init(&queue->accounts, NULL, 1);
    engine_queue_follow_isolation(queue);
}

void engine_queue_follow_isolation(struct engine_queue *queue)
{
    queue->is_in_use = false;
    for (uint32_t i = 0; queue->port_count > 1 && i < queue->port_count; i++) {
        queue->is_in_use |= port_is_isolated(&queue->ports[i]);
        queue->ports[i].others = (struct other_ports){0};
    }
}

void engine_queue_add_account(struct engine_queue *queue, struct engine_account *account,
                              struct port_account *on_ports)
{
    account->minimum_ready_ns = 0;
    fair_init(&account->share, &queue->accounts, 1);
    for (uint32_t i = 0; queue->port_count > 1 && i < queue->port_count; i++)
        fair_init(&on_ports[i].engine_share, &account->share, 1);
}

static bool is_ready(const struct port *port)
{
    return port_ready_ns(port) <= port->engine->now_ns;
}

static bool is_limited_by_engine(const struct port *port)
{
    return !port->has_wire || port->wire_free_ns + LATE_NS < port->engine->now_ns;
}

/* Tells the port what the other ports need, so that the port's turn is short enough for them. */
static void describe_other_ports(const struct engine_queue *queue, struct port *port)
{
    port->others = (struct other_ports){.share_the_engine = true};
    for (struct port *other = queue->ports; other < queue->ports + queue->port_count; other++) {
        if (other == port)
            continue;
        port->others.have_work |= other->queued_jobs != 0;
        port->others.have_sensitive_tenant |= port_check_sensitive(other);
    }
}

/* Returns the engine's time that the turn took. */
static uint64_t serve(const struct engine_queue *queue, struct port *port,
                      struct run_queues_choice choice)
{
    describe_other_ports(queue, port);
    return arbiter_serve(port, choice);
}

/* `choice` meets a minimum rate. Returns false if that minimum has used up its part of the engine.
 */
static bool serve_minimum(const struct engine_queue *queue, struct port *port,
                          struct run_queues_choice choice)
{
    struct port_account *on_port = choice.job->tenant->account;
    struct engine_account *account =
        container_of(on_port->engine_share.parent, struct engine_account, share);
    uint64_t now_ns = port->engine->now_ns;

    if (account->minimum_ready_ns > now_ns)
        return false;

    uint64_t engine_ns = serve(queue, port, choice);
    fair_charge_out_of_turn(&on_port->engine_share, engine_ns);
    account->minimum_ready_ns = max_u64(account->minimum_ready_ns, now_ns - BUCKET_DEPTH_NS) +
                                (uint64_t)((double)engine_ns * (double)port->capacity_bps /
                                           (double)on_port->min_rate.bucket.rate_bps);
    return true;
}

/*
 * Returns the account that is owed the next turn, as its state on a ready port. Some account must
 * be queued for a ready port.
 *
 * An account leaves the queue when it would be chosen for a port that is not ready, and enters
 * again when that port would serve it. So the cost of a turn does not depend on how many accounts
 * wait for a link.
 */
static struct port_account *choose_account(struct engine_queue *queue)
{
    for (;;) {
        struct port_account *account =
            container_of(fair_next(&queue->accounts), struct port_account, engine_share);

        if (is_ready(account->port))
            return account;
        fair_sleep(&account->engine_share);
    }
}

bool engine_queue_serve(struct engine_queue *queue)
{
    bool is_any_ready = false;

    for (struct port *port = queue->ports; port < queue->ports + queue->port_count; port++) {
        if (!is_ready(port))
            continue;

        struct run_queues_choice choice = run_queues_choose(port, NULL);
        fair_wake(&choice.job->tenant->account->engine_share);
        if (run_queues_owe_minimum(port) && serve_minimum(queue, port, choice))
            return true;
        is_any_ready = true;
    }
    if (!is_any_ready)
        return false;

    struct port_account *account = choose_account(queue);
    struct port *port = account->port;
    bool serves_account = port_is_isolated(port) && is_limited_by_engine(port);

    fair_charge(&account->engine_share,
                serve(queue, port, run_queues_choose(port, serves_account ? account : NULL)));
    return true;
}
