/* A gate's place with the daemon on one port: a connection, and the page that both write. */
#pragma once

#include <pthread.h>

#include "abi/protocol.h"
#include "tenant/gate/gate.h"
#include "tenant/wrapper/provider.h"

struct daemon_link {
    struct gate_port gate;
    const struct provider *provider;
    struct spinlock
        *gate_lock; /* The context's. It covers `gate`, which includes the pointer to the page. */
    uint8_t port_number;
    enum isolation isolation;
    _Atomic int socket;    /* Negative while there is no daemon. */
    uint64_t reported_qps; /* What the daemon was last told. */
    uint64_t lost_ns;      /* When the daemon went, or zero. */

    /* Over calls on the socket, and `held`. A provider may register memory under `control`. */
    pthread_mutex_t lock;
    struct hold_request usage; /* A real context's, on its first port. */
};

/* Returns 0, or -ENOMEM having said which quota refuses it. It may wait for the control budget. */
int daemon_link_charge(struct daemon_link *link, const int64_t changes[QUOTA_COUNT]);

/* The account's, as the daemon last showed them. */
struct terms daemon_link_read_terms(struct daemon_link *link);

/* Hold `context->control`, or be the only one who knows the context, for the rest. */

/* With no daemon to join, the gate still works, and shapes nothing. Returns 0 or a negative errno.
 */
int daemon_link_open(struct daemon_link *link, const struct provider *provider, struct gate *gate,
                     struct spinlock *gate_lock, uint8_t port_number);
void daemon_link_close(struct daemon_link *link);
void daemon_link_after_fork(struct daemon_link *link);

/* Has the daemon decide anew, if the port has just got its first QP or lost its last. */
void daemon_link_report_qps(struct daemon_link *link);

/* The socket has ended, or there is none: does what is due. Returns when to call again, or NEVER.
 */
uint64_t daemon_link_recover(struct daemon_link *link, uint64_t now_ns);
