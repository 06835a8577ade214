#include "host/nic/remote_members.h"

#include "host/nic/link.h"
#include "host/nic/qp.h"

#define MEMORY_NS (3 * REMOTE_MEMBERS_REFRESH_NS + SECOND)

void remote_members_announce(struct engine *engine, const struct vport *vport,
                             const union ibv_gid *group)
{
    const struct carried_network *network =
        net_find_network(overlay_lock(&engine->overlay), vport->network);
    const struct link *link = engine->overlay.link;
    struct packet packet = {.transport = IBV_QPT_UD,
                            .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
                            .qpn = ANNOUNCEMENT_QPN};
    bool can_cross = network && link && gid_is_ipv4(group) == gid_is_ipv4(&vport->address);

    for (uint32_t i = 0; can_cross && i < network->host_count; i++) {
        struct address_vector av = link_tunnel_av(
            link, &network->hosts[i], 0,
            (struct tunnel){.network = vport->network, .hop_limit = 1, vport->address, *group});

        link_send_now(link, &av, &packet);
    }
    overlay_unlock(&engine->overlay);
}

struct group_list {
    const struct multicast_table *groups;
    uint32_t count;
    struct vport vports[LIMIT_GROUPS];
    union ibv_gid gids[LIMIT_GROUPS];
};

static void list_groups(void *argument)
{
    struct group_list *list = argument;

    for (uint32_t i = 0; i < LIMIT_GROUPS; i++) {
        const struct multicast_group *group = &list->groups->groups[i];

        for (uint32_t j = 0; group->count && group->network && j < LIMIT_GROUP_MEMBERS; j++) {
            if (group->members[j] && qp_is_ready(group->members[j])) {
                list->vports[list->count] = group->members[j]->context->vport;
                list->gids[list->count++] = list->groups->gids[i];
                break;
            }
        }
    }
}

void remote_members_announce_all(struct engine *engine)
{
    struct group_list list = {.groups = &engine->groups};

    engine_call(engine, list_groups, &list);
    for (uint32_t i = 0; i < list.count; i++)
        remote_members_announce(engine, &list.vports[i], &list.gids[i]);
}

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
