#include "host/nic/control/qp_life.h"

#include <stdlib.h>

#include "host/nic/transport/local_transport.h"
#include "host/nic/transport/qp_job.h"
#include "host/nic/transport/requester.h"
#include "host/nic/transport/responder.h"
#include "host/nic/verbs/directory.h"
#include "host/nic/wire/wire_transport.h"

struct qp *qp_life_allocate(const struct qp *initial)
{
    struct qp *qp = malloc(sizeof(*qp) + GRH_BYTES + PACKET_MAX_PAYLOAD);

    if (!qp)
        return NULL;
    *qp = *initial;
    qp->number = directory_random_number();
    job_init(&qp->job, qp->context->tenant, qp_job_run);
    event_source_init(&qp->async_event, qp->handle);
    requester_init(qp);
    return qp;
}

void qp_life_choose_transport(struct qp *qp)
{
    if (qp->type == IBV_QPT_UD)
        qp->transport = qp->wire ? &wire_transport_ud : &local_transport_ud;
    else if (qp->wire)
        qp->transport = &wire_transport_connected;
    else
        qp->transport = qp_is_reliable(qp) ? &local_transport_rc : &local_transport_uc;
}

void qp_life_reset(struct qp *qp)
{
    qp_halt(qp, IBV_QPS_RESET, true);
    requester_init(qp);
    responder_init(qp);
    qp->attributes = (struct ibv_qp_attr){.cap = qp->attributes.cap,
                                          .path_mtu = device_mtu_code(context_traits(qp->context))};
    qp->path_rate_mbps = 0;
    qp->acl = (struct qp_acl){0};
}

void qp_life_link(struct qp *qp)
{
    qp_life_choose_transport(qp);
    directory_add_qp(qp->context->nic, qp);
    qp_life_reset(qp);
    table_put(&qp->context->qps, qp->handle, qp);
}

void qp_life_unlink(struct qp *qp)
{
    qp_halt(qp, IBV_QPS_ERR, true);
    multicast_leave_all(&qp->context->nic->groups, qp);
    event_cancel(&qp->context->async_events, &qp->async_event);
    directory_remove_qp(qp->context->nic, qp);
    table_remove(&qp->context->qps, qp->handle);
}
