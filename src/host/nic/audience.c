#include "host/nic/audience.h"

#include "host/nic/link.h"
#include "host/nic/qp.h"

#define MEMORY_NS (3 * AUDIENCE_REFRESH_NS + SECOND)

void audience_announce(struct engine *engine, const struct seat *seat, const union ibv_gid *group)
{
    const struct carried_network *network =
        net_find_network(overlay_hold(&engine->overlay), seat->network);
    const struct link *link = engine->overlay.link;
    struct packet packet = {.transport = IBV_QPT_UD,
                            .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
                            .qpn = ANNOUNCEMENT_QPN};
    bool can_cross = network && link && gid_is_ipv4(group) == gid_is_ipv4(&seat->address);

    for (uint32_t i = 0; can_cross && i < network->host_count; i++) {
        struct heading heading = link_tunnel_heading(
            link, &network->hosts[i], 0,
            (struct tunnel){.network = seat->network, .hop_limit = 1, seat->address, *group});

        link_send_now(link, &heading, &packet);
    }
    overlay_release(&engine->overlay);
}

struct roll {
    const struct groups *groups;
    uint32_t count;
    struct seat seats[LIMIT_GROUPS];
    union ibv_gid gids[LIMIT_GROUPS];
};

static void call_roll(void *argument)
{
    struct roll *roll = argument;

    for (uint32_t i = 0; i < LIMIT_GROUPS; i++) {
        const struct group *group = &roll->groups->groups[i];

        for (uint32_t j = 0; group->count && group->network && j < LIMIT_GROUP_MEMBERS; j++) {
            if (group->members[j] && qp_is_ready(group->members[j])) {
                roll->seats[roll->count] = group->members[j]->context->seat;
                roll->gids[roll->count++] = roll->groups->gids[i];
                break;
            }
        }
    }
}

void audience_announce_all(struct engine *engine)
{
    struct roll roll = {.groups = &engine->groups};

    engine_call(engine, call_roll, &roll);
    for (uint32_t i = 0; i < roll.count; i++)
        audience_announce(engine, &roll.seats[i], &roll.gids[i]);
}

static bool is_of(const struct listening_host *host, uint32_t network, const union ibv_gid *group)
{
    return host->network == network && gid_equals(&host->group, group);
}

void audience_note(struct audience *audience, struct listening_host heard, uint64_t now_ns)
{
    uint32_t place = audience->limit;

    for (uint32_t i = 0; i < audience->limit; i++) {
        const struct listening_host *known = &audience->hosts[i];

        if (is_of(known, heard.network, &heard.group) && gid_equals(&known->host, &heard.host)) {
            place = i;
            break;
        }
        place = known->until_ns <= now_ns ? min_u64(place, i) : place;
    }
    if (place == AUDIENCE_SIZE)
        return;
    heard.until_ns = now_ns + MEMORY_NS;
    audience->hosts[place] = heard;
    audience->limit = max_u64(audience->limit, place + 1);
}

const union ibv_gid *audience_next(const struct audience *audience, uint32_t network,
                                   const union ibv_gid *group, uint32_t *index, uint64_t now_ns)
{
    for (; *index < audience->limit; ++*index) {
        const struct listening_host *host = &audience->hosts[*index];

        if (is_of(host, network, group) && host->until_ns > now_ns)
            return &host->host;
    }
    return NULL;
}
