#include "tenant/common/bind_mw.h"

#include "tenant/common/errors.h"

int bind_mw_by_post(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    struct ibv_send_wr wr = {
        .wr_id = bind->wr_id,
        .opcode = IBV_WR_BIND_MW,
        .send_flags = bind->send_flags,
        .bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info},
    };
    struct ibv_send_wr *bad;

    if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
        return positive_errno(-EINVAL);

    int error = ibv_post_send(qp, &wr, &bad);
    if (!error)
        mw->rkey = wr.bind_mw.rkey;
    return error;
}
