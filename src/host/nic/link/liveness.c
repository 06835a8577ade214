#include "host/nic/link/liveness.h"

#include "host/nic/link/tunnel_auth.h"

static void send_probe(struct link *link, struct tunnel_peer *peer,
                       const struct tunnel_probe *probe)
{
    uint8_t bytes[TUNNEL_PROBE_BYTES + TUNNEL_TRAILER_BYTES];

    tunnel_probe_write(probe, bytes);
    tunnel_auth_send(link, peer, bytes, TUNNEL_PROBE_BYTES);
}

static void probe_watched_hosts(struct timer *timer)
{
    struct overlay *overlay = container_of(timer, struct overlay, probe_timer);
    const struct net_table *table = overlay->table;
    struct engine *engine = overlay->engine;

    for (uint32_t i = 0; i < table->watched_count; i++) {
        struct tunnel_peer *peer = keyring_find(overlay->keyring, &table->watched[i]);
        enum health_state before = peer->health.state;

        health_note_probe(&peer->health);
        if (peer->health.state != before)
            overlay->has_health_changed = true;
        send_probe(overlay->link, peer, &(struct tunnel_probe){0});
    }
    timer_set(&engine->deferrable_timers, timer, engine->now_ns + PROBE_INTERVAL_NS);
}

void liveness_restart(struct overlay *overlay)
{
    const struct keyring *keyring = overlay->keyring;
    struct heap *timers = &overlay->engine->deferrable_timers;

    for (uint32_t i = 0; keyring && i < keyring->peer_count; i++) {
        if (!net_is_watched(overlay->table, &keyring->peers[i]->address))
            keyring->peers[i]->health = (struct health){0};
    }
    overlay->probe_timer.fire = probe_watched_hosts;
    /* A running timer is left alone, so that frequent changes of the intent delay no probe. */
    if (!keyring || !overlay->table->watched_count)
        timer_cancel(timers, &overlay->probe_timer);
    else if (!timer_is_set(&overlay->probe_timer))
        timer_set(timers, &overlay->probe_timer, overlay->engine->now_ns);
}

static void record_answer(struct overlay *overlay, struct health *health,
                          const struct tunnel_probe *probe)
{
    enum health_state before = health->state;

    health_note_answer(health);
    if (health->state != before ||
        memcmp(&health->unready, &probe->unready, sizeof(probe->unready)) != 0)
        overlay->has_health_changed = true;
    health->unready = probe->unready;
    health->switch_mac = probe->switch_mac;
}

bool liveness_receive(struct link *link, struct tunnel_peer *peer, const uint8_t *bytes,
                      uint32_t size)
{
    struct overlay *overlay = link->overlay;
    struct tunnel_probe probe;

    if (!tunnel_probe_read(bytes, size, &probe))
        return false;
    if (!probe.is_answer) {
        peer->probed_ns = link->engine->now_ns;
        send_probe(link, peer,
                   &(struct tunnel_probe){true, overlay->unready,
                                          overlay_own_switch(overlay, link->engine->now_ns)});
    } else if (net_is_watched(overlay->table, &peer->address)) {
        record_answer(overlay, &peer->health, &probe);
    }
    return true;
}
