#include "host/ports/gated_port.h"

#include <assert.h>
#include <stdatomic.h>

static_assert(offsetof(struct gate_policy, epoch) == 0, "publish() stores it last");
static_assert(offsetof(struct gate_report, epoch) == 0, "copy_report() loads it first");

/* The epoch is loaded first, so the other fields are at least as new as that epoch. */
static void copy_report(struct gate_report *copy, const struct gate_page *page)
{
    load_words(copy, &page->report, sizeof(*copy));
}

/*
 * Stores whole words, and the first word last. A gate that sees a new epoch in that word therefore
 * also sees the rest of the policy.
 */
static void publish(void *shared, const void *value, size_t size)
{
    _Atomic uint64_t *words = shared;

    for (size_t i = size / sizeof(*words); i-- > 0;)
        atomic_store_explicit(&words[i], ((const uint64_t *)value)[i], memory_order_release);
}

void gated_port_run_epoch(struct gated_port *port)
{
    uint64_t now_ns = clock_now_ns();

    port->governor.has_remote_neighbour = false;
    list_for_each (gate, &port->gates, struct governed_gate, port_link) {
        copy_report(&gate->governed.report, gate->page);
        port->governor.has_remote_neighbour |=
            port->description.is_real && gate->governed.report.live_qps &&
            gid_filters_intersect(port->sensitive_peers, &gate->page->peers);
        /*
         * Only a tenant with no active neighbour has an `untimed_cost`. That tenant's requests wait
         * only for its own earlier requests, so the time does not count as held.
         */
        if (gate->governed.report.held_requests && !gate->governed.untimed_cost &&
            gate->tenant->held_until_ns != now_ns) {
            gate->tenant->closed_gates.held_ns += now_ns - port->last_epoch_ns;
            gate->tenant->held_until_ns = now_ns;
        }
    }
    port->last_epoch_ns = now_ns;

    uint64_t next_ns = governor_run(&port->governor, now_ns);
    list_for_each (gate, &port->gates, struct governed_gate, port_link) {
        publish(&gate->page->untimed_cost, &gate->governed.untimed_cost, sizeof(uint64_t));
        publish(&gate->page->policy, &gate->governed.policy, sizeof(gate->page->policy));
    }
    governor_thread_schedule(port->thread, &port->next_epoch, next_ns);
}

static void start_epoch(struct timer *timer)
{
    gated_port_run_epoch(container_of(timer, struct gated_port, next_epoch));
}

static const enum shaping shapings[ISOLATION_COUNT] = {
    [ISOLATION_ENGINE] = SHAPING_NONE,
    [ISOLATION_PREEMPT] = SHAPING_PREEMPT,
    [ISOLATION_WINDOW] = SHAPING_WINDOW,
    [ISOLATION_OFF] = SHAPING_NONE,
};

void gated_port_init(struct gated_port *port, struct governor_thread *thread,
                     const struct port_status *description, struct governor_settings settings,
                     const struct gid_filter *sensitive_peers)
{
    *port = (struct gated_port){.description = *description,
                                .thread = thread,
                                .sensitive_peers = sensitive_peers,
                                .next_epoch.fire = start_epoch};
    settings.shaping = shapings[description->isolation];
    settings.link_rate_bps = description->link_rate_bps;
    governor_init(&port->governor, &settings);
    list_init(&port->gates);
}

void gated_port_set_isolation(struct gated_port *port, enum isolation isolation)
{
    port->description.isolation = isolation;
    port->governor.settings.shaping = shapings[isolation];
    gated_port_run_epoch(port);
}

void gated_tenant_add(struct gated_tenant *tenant, struct gated_port *port)
{
    *tenant = (struct gated_tenant){.port = port};
    list_init(&tenant->gates);
    governor_add_tenant(&port->governor, &tenant->governed);
}

void gated_tenant_remove(struct gated_tenant *tenant)
{
    governor_remove_tenant(&tenant->governed);
}

/*
 * Adds the gate's current counters to `sum`, and returns the gate's number of QPs. Reads the page,
 * because the last epoch's copy may be old.
 */
static uint64_t count_gate(const struct governed_gate *gate, struct tenant_counters *sum)
{
    struct gate_report report;

    copy_report(&report, gate->page);

    struct tenant_counters own = {
        .requests = report.requests,
        .request_bytes = report.posted_bytes,
        .read_bytes = report.read_bytes,
        .error_completions = report.error_completions,
        .split_requests = report.split_requests,
        .wait_requests = report.wait_requests,
        .paused_qps = report.paused_qps,
    };
    counters_subtract(&own, &gate->inherited);
    counters_add(sum, &own);
    return report.live_qps;
}

void gated_tenant_count(const struct gated_tenant *tenant, uint64_t now_ns,
                        struct tenant_status *row)
{
    struct tenant_counters sum = tenant->closed_gates;

    /*
     * Replace the engine's counts of QPs and requests: they include the gate's own QP, and count
     * each chunk and WAIT as a request.
     */
    row->qps = 0;
    list_for_each (gate, &tenant->gates, struct governed_gate, tenant_link)
        row->qps += count_gate(gate, &sum);
    row->class = classifier_class(&tenant->governed.classifier, now_ns);
    if (tenant->port->description.is_real) {
        row->counters = sum;
        return;
    }
    row->counters.requests = tenant->ungated_requests + sum.requests;
    row->counters.split_requests = sum.split_requests;
    row->counters.wait_requests = sum.wait_requests;
    row->counters.paused_qps = sum.paused_qps;
    row->counters.held_ns = sum.held_ns;
    row->counters.capped_ns = 0;
}

void gated_tenant_read_latencies(const struct gated_tenant *tenant, struct latencies *latencies)
{
    *latencies = tenant->latencies;
    list_for_each (gate, &tenant->gates, struct governed_gate, tenant_link)
        latencies_add(latencies, &gate->page->latencies);
}

void gated_tenant_publish(const struct gated_tenant *tenant, const struct terms *terms)
{
    list_for_each (gate, &tenant->gates, struct governed_gate, tenant_link)
        publish(&gate->page->account, terms, sizeof(*terms));
}

void governed_gate_add(struct governed_gate *gate, struct gated_tenant *tenant,
                       struct gate_page *page, pid_t pid)
{
    struct tenant_counters inherited = {0};

    *gate = (struct governed_gate){.tenant = tenant, .page = page, .pid = pid};
    count_gate(gate, &inherited);
    gate->inherited = inherited;
    if (list_is_empty(&tenant->port->gates))
        tenant->port->last_epoch_ns = clock_now_ns();
    list_append(&tenant->gates, &gate->tenant_link);
    list_append(&tenant->port->gates, &gate->port_link);
    governor_add_gate(&tenant->governed, &gate->governed);
    gate->governed.latencies = &page->latencies;
}

void governed_gate_remove(struct governed_gate *gate)
{
    struct gated_tenant *tenant = gate->tenant;

    count_gate(gate, &tenant->closed_gates);
    latencies_add(&tenant->latencies, &gate->page->latencies);
    list_remove(&gate->tenant_link);
    list_remove(&gate->port_link);
    governor_remove_gate(&gate->governed);
    gated_port_run_epoch(tenant->port);
}
