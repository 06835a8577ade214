#include "host/nic/verbs/directory.h"

#include <stdlib.h>

uint32_t directory_random_number(void)
{
    return QP_FIRST_NUMBER + arc4random_uniform(QP_LAST_NUMBER - QP_FIRST_NUMBER + 1);
}

static uint32_t next_number(uint32_t number)
{
    return number == QP_LAST_NUMBER ? QP_FIRST_NUMBER : number + 1;
}

void directory_add_qp(struct nic *nic, struct qp *qp)
{
    while (directory_find_qp(nic, qp->number))
        qp->number = next_number(qp->number);
    qp->next_in_bucket = nic->qps[qp->number % QP_BUCKETS];
    nic->qps[qp->number % QP_BUCKETS] = qp;
}

void directory_remove_qp(struct nic *nic, struct qp *qp)
{
    struct qp **link = &nic->qps[qp->number % QP_BUCKETS];

    while (*link != qp)
        link = &(*link)->next_in_bucket;
    *link = qp->next_in_bucket;
}

struct srq *directory_find_srq(const struct nic *nic, uint32_t number)
{
    struct srq *srq = nic->xrc_srqs[number % QP_BUCKETS];

    while (srq && srq->number != number)
        srq = srq->next_in_bucket;
    return srq;
}

void directory_add_srq(struct nic *nic, struct srq *srq)
{
    while (directory_find_srq(nic, srq->number))
        srq->number = next_number(srq->number);
    srq->next_in_bucket = nic->xrc_srqs[srq->number % QP_BUCKETS];
    nic->xrc_srqs[srq->number % QP_BUCKETS] = srq;
}

void directory_remove_srq(struct nic *nic, struct srq *srq)
{
    struct srq **link = &nic->xrc_srqs[srq->number % QP_BUCKETS];

    while (*link != srq)
        link = &(*link)->next_in_bucket;
    *link = srq->next_in_bucket;
}
