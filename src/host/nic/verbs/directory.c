#include "host/nic/verbs/directory.h"

void directory_add_qp(struct nic *nic, struct qp *qp)
{
    while (directory_find_qp(nic, qp->number))
        qp->number = qp->number == QP_LAST_NUMBER ? QP_FIRST_NUMBER : qp->number + 1;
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
