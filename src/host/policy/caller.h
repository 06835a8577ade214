/* Finds out who has connected, what their rights are, and which account they belong to. */
#pragma once

#include "host/identity/container.h"
#include "host/policy/registry.h"

/* What the kernel has said of a client, kept until the client's greeting has come. */
struct credentials {
    enum peer_namespace pid_namespace;
    bool is_in_operators_cgroup;
};

/*
 * Holds the caller's account. The caller's rights are provisional until caller_settle(). Returns 0,
 * or a negative errno with the cause.
 */
int caller_identify(struct caller *caller, struct credentials *credentials,
                    struct registry *registry, int socket, struct reason *reason);

/*
 * Settles the caller's rights by the PID namespace that came with the greeting, or -1. The gate's
 * protocol does not require that file, so for a gate the kernel's word is enough.
 */
void caller_set_rights(struct caller *caller, const struct credentials *credentials,
                       const struct registry *registry, int namespace_fd, bool is_gate);

/*
 * Makes an operator an ordinary member of an account, and holds that account. The former account is
 * not released.
 */
int caller_switch_account(struct caller *caller, struct registry *registry, const char *name,
                          struct reason *reason);

/* Returns -EACCES, with the cause, unless the caller may use its account's virtual networks. */
int caller_check_networks(const struct caller *caller, struct reason *reason);
