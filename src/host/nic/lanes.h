/*
 * Whose job goes next on a port. Accounts that are short of their minimum go first; then strict
 * traffic classes; then the other classes, by their shares. Within a class it is accounts and then
 * tenants, by weight. All of it runs on the engine's thread.
 */
#pragma once

#include "host/nic/port.h"

/* For a port that has no job queued. */
void lanes_arrange(struct port *port, const struct qos *qos);

/* The traffic class that the job now belongs in. */
uint32_t lanes_classify(const struct job *job);

/* The job must not be queued. */
void lanes_add(struct job *job);
/* It must be. Its lane stays awake until lanes_rest(). */
void lanes_remove(struct job *job);
void lanes_rest(struct lane *lane, struct port_tenant *tenant);

struct choice {
    struct job *job;
    bool is_out_of_turn; /* For the sake of a minimum. */
};

/* Some job must be queued. This leaves it so. */
struct choice lanes_choose(struct port *port);

/* Whether another tenant has work for the engine. */
bool lanes_have_rivals(const struct port_tenant *tenant);

/* Bills a turn of a job from `lane`, which moved `size_bytes`. */
void lanes_charge(const struct choice *choice, struct lane *lane, uint64_t cost_ns,
                  uint64_t size_bytes);

/* Call when the minimum of the tenant or of its account has changed. */
void lanes_review_floors(struct port_tenant *tenant);
