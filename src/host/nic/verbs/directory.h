/*
 * The directory of the daemon's software devices: their ports and links, and the QPs, XRC objects,
 * multicast groups and virtual networks that the devices share.
 *
 * `ports` and `links` are filled before the engine starts, so any thread may walk them. Only the
 * engine's thread uses `qps`, `xrc_srqs` and `groups`. overlay.h gives the rules for `overlay`.
 */
#pragma once

#include "host/nic/overlay/overlay.h"
#include "host/nic/port/engine_queue.h"
#include "host/nic/port/port.h"
#include "host/nic/verbs/multicast.h"

#define QP_BUCKETS 65536
/* 0 and 1 are the management QPs, and all ones is multicast. */
#define QP_FIRST_NUMBER 2
#define QP_LAST_NUMBER 0xfffffe
#define IP_INTERFACE_BUCKETS 1024

struct ip_interface;
struct link;

struct nic {
    struct engine *engine;
    uint32_t port_count, link_count;
    struct port ports[LIMIT_DEVICES];
    struct engine_queue engine_queue;
    struct link *links[LIMIT_DEVICES];
    struct multicast_table groups;
    struct overlay overlay;
    struct qp *qps[QP_BUCKETS]; /* A hash table by QP number, which is unique across devices. */
    struct srq *xrc_srqs[QP_BUCKETS]; /* Likewise by SRQ number, which has the same range. */

    /*
     * Session threads hold this lock while they use `xrc_domains`, or execute a verb on an XRC
     * receive QP. They may call the engine and take a link's lock meanwhile.
     */
    pthread_mutex_t xrc_lock;
    struct list xrc_domains; /* The domains that belong to a file. */

    /* A hash table by network. ip/interface.h gives the rules for these two. */
    struct ip_interface *ip_interfaces[IP_INTERFACE_BUCKETS];
    pthread_mutex_t ip_lock;
    struct ip_interface *last_ip_receiver; /* The interface with the latest burst, or NULL. */
};

/* Returns NULL if no QP has the number. */
static inline struct qp *directory_find_qp(const struct nic *nic, uint32_t number)
{
    struct qp *qp = nic->qps[number % QP_BUCKETS];

    while (qp && qp->number != number)
        qp = qp->next_in_bucket;
    return qp;
}

/* A first choice for the number of a QP or an XRC SRQ. Any thread may call this. */
uint32_t directory_random_number(void);

/* If the QP's number is taken, the QP gets the next free number. */
void directory_add_qp(struct nic *nic, struct qp *qp);
void directory_remove_qp(struct nic *nic, struct qp *qp);

/* The same three functions, for XRC SRQs. */
struct srq *directory_find_srq(const struct nic *nic, uint32_t number);
void directory_add_srq(struct nic *nic, struct srq *srq);
void directory_remove_srq(struct nic *nic, struct srq *srq);
