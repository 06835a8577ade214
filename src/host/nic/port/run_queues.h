/*
 * Chooses the next job on a port. Accounts that are below their minimum rate go first, then strict
 * traffic classes, and then the other classes by their shares. Within a class, accounts and then
 * tenants are served by weight.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/port/port.h"

/* Builds the port's tree of traffic classes. The port must have no job queued. */
void run_queues_set_classes(struct port *port, const struct qos *qos);

/*
 * Returns the traffic class in which the job belongs. With several markings, the best class counts.
 */
uint32_t run_queues_classify(const struct job *job);

/* The job must not be queued. */
void run_queues_add(struct job *job);

/* The job must be queued. */
void run_queues_move_to_head(struct job *job);

/*
 * The job must be queued. Its run queue stays active in the fair queue, and so keeps its place
 * during the job's turn, until run_queues_deactivate_if_empty().
 */
void run_queues_remove(struct job *job);
void run_queues_deactivate_if_empty(struct run_queue *run_queue, struct port_tenant *tenant);

struct run_queues_choice {
    struct job *job;
    bool is_out_of_turn; /* The job is not the choice of the port's fair queue. */
};

/* Whether an account is below its minimum rate, and so is served next. */
bool run_queues_owe_minimum(const struct port *port);

/*
 * Some job must be queued. The chosen job stays queued. If `preferred` is not NULL and has work in
 * the traffic class that is served next, that account gets the turn.
 */
struct run_queues_choice run_queues_choose(struct port *port, struct port_account *preferred);

/* Whether another tenant has work for the engine. */
bool run_queues_have_other_tenants(const struct port_tenant *tenant);

/*
 * Charges the chosen job's turn, which moved `size_bytes`, to the fair queue and the minimum rates.
 */
void run_queues_charge(const struct run_queues_choice *choice, struct run_queue *run_queue,
                       uint64_t cost_ns, uint64_t size_bytes);

/* Call this when the minimum rate of the tenant or of its account has changed. */
void run_queues_update_min_rates(struct port_tenant *tenant);
