#include "params/marking.h"
#include "params/terms.h"

#include <errno.h>

static uint64_t clamp_mask(uint64_t used, uint64_t allowed, uint64_t forced)
{
    if (forced || !allowed)
        return forced ? forced : used;
    return used & allowed ? used & allowed : allowed & -allowed;
}

uint64_t marking_clamp_dscps(const struct terms *terms, uint64_t dscps)
{
    return clamp_mask(dscps, terms->values[TERM_ALLOW_DSCP], terms->values[TERM_FORCE_DSCP]);
}

uint64_t marking_clamp_sls(const struct terms *terms, uint64_t sls)
{
    return clamp_mask(sls, terms->values[TERM_ALLOW_SL], terms->values[TERM_FORCE_SL]);
}

uint8_t marking_clamp_traffic_class(const struct terms *terms, uint8_t traffic_class)
{
    uint64_t dscps = marking_clamp_dscps(terms, UINT64_C(1) << (traffic_class >> DSCP_SHIFT));

    return __builtin_ctzll(dscps) << DSCP_SHIFT | traffic_class % (1 << DSCP_SHIFT);
}

int marking_apply(const struct terms *terms, struct ibv_ah_attr *path, struct reason *reason)
{
    uint8_t asked_class = path->grh.traffic_class, asked_sl = path->sl % SL_COUNT;
    uint8_t traffic_class = marking_clamp_traffic_class(terms, asked_class);
    uint8_t sl = __builtin_ctzll(marking_clamp_sls(terms, 1U << asked_sl));

    if (path->is_global && traffic_class != asked_class && !terms->values[TERM_FORCE_DSCP])
        return reason_set(reason, -EPERM,
                          "DSCP %d (traffic class %d) is refused: this account's allow-dscp is %s",
                          asked_class >> DSCP_SHIFT, asked_class,
                          term_format(TERM_ALLOW_DSCP, terms->values[TERM_ALLOW_DSCP]).text);
    if (sl != asked_sl && !terms->values[TERM_FORCE_SL])
        return reason_set(reason, -EPERM,
                          "service level %d is refused: this account's allow-sl is %s", asked_sl,
                          term_format(TERM_ALLOW_SL, terms->values[TERM_ALLOW_SL]).text);
    path->grh.traffic_class = traffic_class;
    if (sl != asked_sl)
        path->sl = sl;
    return 0;
}
