/*
 * A gate's link to the daemon for one port: a connection, and a shared page. The governor writes
 * the policy into the page, and the gate writes its report there. If the daemon dies, a real
 * device's link joins the next daemon.
 *
 * The program's threads and the progress thread call these functions. The link's own mutex covers
 * calls on the socket. It is separate from the context's `control` because a provider may register
 * memory, and so charge a quota, while `control` is held.
 */
#pragma once

#include <pthread.h>

#include "abi/protocol.h"
#include "tenant/gate/gate.h"
#include "tenant/wrapper/provider.h"

struct daemon_link {
    struct gate_port gate;
    const struct provider *provider;
    struct spinlock *gate_lock; /* Covers `gate`. */
    uint8_t port_number;
    enum isolation isolation;
    _Atomic int socket;    /* Negative while there is no daemon. */
    uint64_t reported_qps; /* What the daemon was last told. */
    uint64_t lost_ns;      /* When the daemon was lost, or zero. */

    /* Covers calls on the socket, and `usage`. */
    pthread_mutex_t lock;
    struct quota_charge_request
        usage; /* What a real context has charged. Only on its first link. */
};

/*
 * Adds `changes` to the usage. Returns 0, or logs which quota refuses and returns -ENOMEM. It can
 * block while the daemon rate-limits the account's control verbs.
 */
int daemon_link_charge(struct daemon_link *link, const int64_t changes[QUOTA_COUNT]);

/* The account's terms, as the daemon last published them. */
struct terms daemon_link_read_terms(struct daemon_link *link);

/* For the rest, hold the context's `control`, or be the only thread that can reach the context. */

/*
 * Returns 0 or a negative errno. Having no daemon is no error: `socket` is then a negative errno,
 * and `reason` has the cause.
 */
int daemon_link_open(struct daemon_link *link, const struct provider *provider, struct gate *gate,
                     struct spinlock *gate_lock, uint8_t port_number, struct reason *reason);
void daemon_link_close(struct daemon_link *link);
void daemon_link_after_fork(struct daemon_link *link);

/* If the port has gained its first QP or lost its last, has the governor run at once. */
void daemon_link_report_qps(struct daemon_link *link);

/*
 * Call when the socket has closed or there is none. Tries to join a new daemon, and opens the
 * windows if none comes in time. Returns when to call again, or NEVER.
 */
uint64_t daemon_link_recover(struct daemon_link *link, uint64_t now_ns);
