/*
 * Identifies the client of a connection: its user, its account and its rights. The session's thread
 * calls these functions, which take the registry's lock when they need it.
 *
 * Identification has two steps. caller_identify() uses what the kernel says of the socket, so that
 * the connection is charged to an account before the client has sent anything. caller_set_rights()
 * then adds the PID namespace that the client passes with its greeting.
 */
#pragma once

#include "host/identity/container.h"
#include "host/policy/registry.h"

/* What the first step has learned from the kernel, for use in the second step. */
struct credentials {
    enum peer_namespace pid_namespace;
    bool is_in_operators_cgroup;
};

/*
 * Takes a reference to the caller's account. The rights are provisional until caller_set_rights().
 * Returns 0, or a negative errno with the cause.
 */
int caller_identify(struct caller *caller, struct credentials *credentials,
                    struct registry *registry, int socket, struct reason *reason);

/*
 * `namespace_fd` is the PID namespace that came with the greeting, or -1. The gate's protocol does
 * not require that file, so for a gate the kernel's answer is enough.
 */
void caller_set_rights(struct caller *caller, const struct credentials *credentials,
                       const struct registry *registry, int namespace_fd, bool is_gate);

/*
 * Confines the caller to the named account, with an ordinary user's rights. Only an operator may
 * name an account other than the current one, and a bound caller keeps its account whatever it
 * names. Takes a reference to the resulting account, and does not release the previous account.
 */
int caller_switch_account(struct caller *caller, struct registry *registry, const char *name,
                          struct reason *reason);

/* Returns -EACCES, with the cause, unless the caller may use its account's virtual networks. */
int caller_check_networks(const struct caller *caller, struct reason *reason);
