/*
 * Posting to the queues of a software device. Work requests are written straight into the rings
 * that the engine reads, and a doorbell is rung only if the engine is not polling that ring.
 *
 * Any thread may post. Each queue has a spinlock. A WQE is published by a release store of its
 * stamp (abi/queues.h).
 */
#pragma once

#include <infiniband/verbs.h>

/*
 * struct ibv_send_wr has no members for a FLUSH. So the ibv_wr_* builder uses the key and the
 * address of an atomic, and puts a struct flush_scope here.
 */
#define POST_FLUSH_SCOPE(request) (&(request)->wr.atomic.compare_add)

int soft_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int soft_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int soft_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* Posts a list whole or not at all. Returns 0 or a positive errno. */
int soft_post_batch(struct ibv_qp *verbs, struct ibv_send_wr *wr);
