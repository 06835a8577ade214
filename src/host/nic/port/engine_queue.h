/*
 * Divides the engine's time among accounts when a daemon has several software ports. One thread
 * serves all the ports, so giving each port a turn in rotation would let an account gain time by
 * moving to a port of its own.
 *
 * The queue is a fair queue (sched/fair.h) with two levels: accounts by weight, and under each
 * account its ports, equally. For each turn, the queue names an account and a port, and that
 * account pays for the turn. The port serves that account, unless the port's own rules choose
 * another:
 *
 *   - a traffic class of higher precedence;
 *   - the port's fair queue, while the link rate and not the engine limits the port;
 *   - round-robin, if the port's isolation is not `engine`.
 *
 * In those cases the accounts on the port pool their engine time, and the port divides the pool. An
 * account that is below its minimum rate is served before the queue is consulted. Over all ports
 * together, that may take only the fraction of the engine's time that the minimum is of one port's
 * capacity.
 *
 * Only the engine's thread calls engine_queue_serve().
 */
#pragma once

#include "host/nic/port/port.h"

struct engine_queue {
    struct port *ports;
    uint32_t port_count;
    /* False if there is only one port, or if no port's isolation is `engine`. */
    bool is_in_use;
    struct fair_node accounts;
};

/* One account, over all the ports. */
struct engine_account {
    struct fair_node share;
    uint64_t minimum_ready_ns; /* From when the account's minimum rate may next bypass the queue. */
};

void engine_queue_init(struct engine_queue *queue, struct port *ports, uint32_t port_count);

/* Call this on the engine's thread after a port's isolation has changed. */
void engine_queue_follow_isolation(struct engine_queue *queue);

/*
 * Enters a new account, which has no job yet. `on_ports`
 * has the account's initialized state for each port. An account with no queued job can simply be
 * freed.
 */
void engine_queue_add_account(struct engine_queue *queue, struct engine_account *account,
                              struct port_account *on_ports);

/* Gives out one turn. Returns false if no port is ready. The queue must be in use. */
bool engine_queue_serve(struct engine_queue *queue);
