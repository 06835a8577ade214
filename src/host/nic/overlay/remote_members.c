#include "host/nic/overlay/remote_members.h"

#include "abi/transport.h"
#include "base/util.h"

#define MEMORY_NS (3 * REMOTE_MEMBERS_REFRESH_NS + SECOND)

static bool is_of(const struct remote_member *host, uint32_t network, const union ibv_gid *group)
{
    return host->network == network && gid_equals(&host->group, group);
}

void remote_members_note(struct remote_members *remote_members, struct remote_member heard,
                         uint64_t now_ns)
{
    uint32_t place = remote_members->limit;

    for (uint32_t i = 0; i < remote_members->limit; i++) {
        const struct remote_member *known = &remote_members->hosts[i];

        if (is_of(known, heard.network, &heard.group) && gid_equals(&known->host, &heard.host)) {
            place = i;
            break;
        }
        place = known->until_ns <= now_ns ? min_u64(place, i) : place;
    }
    if (place == REMOTE_MEMBERS_SIZE)
        return;
    heard.until_ns = now_ns + MEMORY_NS;
    remote_members->hosts[place] = heard;
    remote_members->limit = max_u64(remote_members->limit, place + 1);
}

const union ibv_gid *remote_members_next(const struct remote_members *remote_members,
                                         uint32_t network, const union ibv_gid *group,
                                         uint32_t *index, uint64_t now_ns)
{
    for (; *index < remote_members->limit; ++*index) {
        const struct remote_member *host = &remote_members->hosts[*index];

        if (is_of(host, network, group) && host->until_ns > now_ns)
            return &host->host;
    }
    return NULL;
}
