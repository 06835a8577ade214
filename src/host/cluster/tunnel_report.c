#include "host/cluster/tunnel_report.h"

#include "params/network.h"

static const char *state_name(const struct keyring *keyring, const struct net_peer *host)
{
    static const char *const names[] = {[TUNNEL_SILENT] = "silent",
                                        [TUNNEL_AUTHENTICATED] = "authenticated",
                                        [TUNNEL_WRONG_TAGS] = "wrong_tags",
                                        [TUNNEL_NO_TAGS] = "no_tags"};
    const struct tunnel_peer *peer = keyring_find(keyring, &host->address);

    return host->is_daemon ? names[peer ? peer->state : TUNNEL_SILENT] : "plain";
}

json_t *tunnel_report_describe(struct overlay *overlay, const json_t *view)
{
    const struct net_table *table = overlay_lock(overlay);
    const struct keyring *keyring = overlay->keyring;
    json_t *hosts = json_array();

    for (uint32_t i = 0; table && i < table->peer_count; i++) {
        const struct net_peer *host = &table->peers[i];

        if (json_object_get(json_object_get(view, "hosts"), host->name))
            json_array_append_new(hosts, json_pack("{s:s, s:s, s:s}", "name", host->name, "address",
                                                   ip_format(&host->address).text, "state",
                                                   state_name(keyring, host)));
    }

    /* A path that is not in UTF-8 is left out. */
    json_t *report = json_pack("{s:o*, s:o}", "secret",
                               keyring ? json_string(keyring->secret.path) : NULL, "hosts", hosts);
    overlay_unlock(overlay);
    return report;
}

static void format_fault(const struct keyring *keyring, const struct net_peer *host,
                         enum tunnel_state state, struct reason *line)
{
    if (state == TUNNEL_WRONG_TAGS)
        reason_set(line, 0,
                   "host %s (%s) has another secret, or its packets are forged; copy %.180s over "
                   "the secret there, and restart that daemon",
                   host->name, ip_format(&host->address).text, keyring->secret.path);
    else
        reason_set(line, 0,
                   "dropping plain VXLAN from host %s (%s), which must authenticate; its daemon "
                   "is too old, cannot read its secret or runs another intent, or the packets are "
                   "forged",
                   host->name, ip_format(&host->address).text);
}

bool tunnel_report_log_fault(struct overlay *overlay)
{
    const struct net_table *table = overlay_lock(overlay);
    uint32_t faulty = 0;
    struct reason line;

    for (uint32_t i = 0; table && i < table->peer_count; i++) {
        struct tunnel_peer *peer = keyring_find(overlay->keyring, &table->peers[i].address);
        enum tunnel_state state = peer ? peer->state : TUNNEL_SILENT;

        if ((state == TUNNEL_WRONG_TAGS || state == TUNNEL_NO_TAGS) &&
            atomic_exchange(&peer->has_unreported_failure, false) && !faulty++)
            format_fault(overlay->keyring, &table->peers[i], state, &line);
    }
    overlay_unlock(overlay);
    if (faulty)
        log_line("warning: %s%s", line.text,
                 faulty > 1 ? "; 'fairverbs doctor' names more such hosts" : "");
    return faulty;
}
