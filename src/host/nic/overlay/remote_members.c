#include "host/nic/overlay/remote_members.h"

#include "abi/transport.h"
#include "base/util.h"

#define LIFETIME_NS (3 * REMOTE_MEMBERS_REFRESH_NS + SECOND)

static bool matches(const struct remote_member *host, uint32_t network, const union ibv_gid *group)
{
    return host->network == network && gid_equals(&host->group, group);
}

void remote_members_refresh(struct remote_members *remote_members, struct remote_member announced,
                            uint64_t now_ns)
{
    uint32_t slot = remote_members->limit;

    for (uint32_t i = 0; i < remote_members->limit; i++) {
        const struct remote_member *known = &remote_members->hosts[i];

        if (matches(known, announced.network, &announced.group) &&
            gid_equals(&known->host, &announced.host)) {
            slot = i;
            break;
        }
        slot = known->until_ns <= now_ns ? min_u64(slot, i) : slot;
    }
    if (slot == REMOTE_MEMBERS_SIZE) {
        remote_members_distrust(remote_members, now_ns);
        return;
    }
    announced.until_ns = now_ns + LIFETIME_NS;
    remote_members->hosts[slot] = announced;
    remote_members->limit = max_u64(remote_members->limit, slot + 1);
}

const union ibv_gid *remote_members_next(const struct remote_members *remote_members,
                                         uint32_t network, const union ibv_gid *group,
                                         uint32_t *index, uint64_t now_ns)
{
    for (; *index < remote_members->limit; ++*index) {
        const struct remote_member *host = &remote_members->hosts[*index];

        if (matches(host, network, group) && host->until_ns > now_ns)
            return &host->host;
    }
    return NULL;
}
