#include "host/nic/link/tunnel_auth.h"

#include <openssl/crypto.h>
#include <stdlib.h>

/*
 * The least time between challenges that are triggered by authentic packets of an unconfirmed
 * incarnation. It is short, so that the tunnel is up before a QP runs out of retries.
 */
#define SHORTEST_CHALLENGE_GAP_NS (2 * MILLISECOND)
#define RETRY_GAP_NS SECOND
#define TRIES 3
/* Challenging thousands of hosts at once would hold up the tenants. */
#define CHALLENGES_PER_ROUND 4
#define ROUND_GAP_NS (200 * MICROSECOND)

static bool is_set(const struct vxlan_nonce *nonce)
{
    return memcmp(nonce, &(struct vxlan_nonce){0}, sizeof(*nonce)) != 0;
}

void tunnel_auth_send(struct link *link, struct tunnel_peer *peer, uint8_t *bytes, uint32_t size)
{
    struct address_vector av = link_tunnel_av(link, &peer->address, 0, (struct tunnel){0});
    uint32_t signed_size = size + TUNNEL_TRAILER_BYTES;

    if (!link_reaches(link, &peer->address))
        return;
    keyring_sign(peer, &link->overlay->keyring->signer, bytes, size);
    udp_send(&link->tunnel_socket, &(struct udp_datagram){av, bytes, signed_size, signed_size}, 1);
}

static void send_challenge(struct link *link, struct tunnel_peer *peer,
                           const struct vxlan_challenge *message)
{
    uint8_t bytes[VXLAN_CHALLENGE_BYTES + TUNNEL_TRAILER_BYTES];

    vxlan_write_challenge(message, bytes);
    tunnel_auth_send(link, peer, bytes, VXLAN_CHALLENGE_BYTES);
}

/* A challenge is repeated unchanged until it is answered, so the round trip may take any time. */
static void challenge(struct link *link, struct tunnel_peer *peer, const struct vxlan_nonce *answer)
{
    if (!is_set(&peer->challenge))
        arc4random_buf(&peer->challenge, sizeof(peer->challenge));
    peer->challenged_ns = link->engine->now_ns;
    send_challenge(link, peer, &(struct vxlan_challenge){peer->challenge, *answer});
}

static uint64_t retry_ns(const struct tunnel_peer *peer)
{
    if (!peer->tries_left)
        return NEVER;
    return peer->challenged_ns ? peer->challenged_ns + RETRY_GAP_NS : 0;
}

static void schedule(struct overlay *overlay, uint64_t due_ns)
{
    struct timer *timer = &overlay->challenge_timer;

    if (due_ns < (timer_is_set(timer) ? timer->node.key : NEVER))
        timer_set(&overlay->engine->deferrable_timers, timer, due_ns);
}

static void send_due_challenges(struct timer *timer)
{
    struct overlay *overlay = container_of(timer, struct overlay, challenge_timer);
    const struct engine *engine = overlay->engine;
    const struct keyring *keyring = overlay->keyring;
    uint64_t next_ns = NEVER;

    for (uint32_t i = 0, sent = 0; i < keyring->peer_count && next_ns > engine->now_ns; i++) {
        struct tunnel_peer *peer = keyring->peers[i];

        if (retry_ns(peer) <= engine->now_ns && sent++ < CHALLENGES_PER_ROUND) {
            peer->tries_left--;
            challenge(overlay->link, peer, &(struct vxlan_nonce){0});
        }
        next_ns = min_u64(next_ns, retry_ns(peer));
    }
    schedule(overlay, max_u64(next_ns, engine->now_ns + ROUND_GAP_NS));
}

void tunnel_auth_restart(struct overlay *overlay)
{
    timer_cancel(&overlay->engine->deferrable_timers, &overlay->challenge_timer);
    overlay->challenge_timer.fire = send_due_challenges;
    if (overlay->keyring)
        schedule(overlay, overlay->engine->now_ns);
}

static void schedule_retries(struct link *link, struct tunnel_peer *peer, uint32_t tries)
{
    peer->tries_left = max_u64(peer->tries_left, tries);
    schedule(link->overlay, retry_ns(peer));
}

static void set_state(struct tunnel_peer *peer, enum tunnel_state state)
{
    atomic_store_explicit(&peer->state, state, memory_order_relaxed);
}

/*
 * Counts a packet that failed authentication, and challenges its apparent sender. The challenge
 * distinguishes a forgery from a misconfigured peer. A daemon with the same secret answers, which
 * clears the state. A daemon with another secret learns of the mismatch too.
 */
static void reject_packet(struct link *link, struct tunnel_peer *peer,
                          const struct parsed_packet *parsed)
{
    struct ip_fields inner;
    uint32_t network;
    bool is_plain = vxlan_read(parsed->bytes, parsed->size, &network, &inner) ||
                    parsed->size < VXLAN_CHALLENGE_BYTES + TUNNEL_TRAILER_BYTES;

    link->counters.untagged_packets += is_plain;
    link->counters.wrong_tag_packets += !is_plain;
    set_state(peer, is_plain ? TUNNEL_NO_TAGS : TUNNEL_WRONG_TAGS);
    atomic_store_explicit(&peer->has_unreported_failure, true, memory_order_relaxed);
    schedule_retries(link, peer, 1);
}

static bool is_current(const struct tunnel_peer *peer, const struct incarnation *incarnation)
{
    return peer->is_confirmed &&
           memcmp(&peer->receiving_key.incarnation, incarnation, sizeof(*incarnation)) == 0;
}

/* Finds the key that the trailer names, and returns whether the tag is valid under that key. */
static bool verify(struct keyring *keyring, const struct tunnel_peer *peer, const uint8_t *bytes,
                   uint32_t size, const struct tunnel_trailer *trailer, struct tunnel_key *key)
{
    if (likely(is_current(peer, &trailer->incarnation)))
        *key = peer->receiving_key;
    else if (!tunnel_mac_derive_key(keyring->kdf,
                                    &(struct tunnel_direction){peer->address, keyring->host,
                                                               keyring->port, trailer->incarnation},
                                    key))
        return false;
    return tunnel_mac_verify(&keyring->verifier, key, bytes, size, trailer);
}

/*
 * Confirms the incarnation if `answer` matches the outstanding challenge. The answer was signed
 * after the challenge was chosen, so the answer and every later sequence number are fresh.
 */
static void check_answer(struct tunnel_peer *peer, const struct vxlan_nonce *answer,
                         const struct tunnel_key *key, uint64_t sequence)
{
    if (!is_set(&peer->challenge) || CRYPTO_memcmp(answer, &peer->challenge, sizeof(*answer)))
        return;
    peer->challenge = (struct vxlan_nonce){0};
    peer->tries_left = 0;
    if (is_current(peer, &key->incarnation))
        return;
    peer->receiving_key = *key;
    peer->is_confirmed = true;
    replay_window_start(&peer->window, sequence);
}

/*
 * Handles an authentic packet of an unconfirmed incarnation. Either daemon may have restarted, or
 * the packet may be an old replay. A challenge in the packet is still answered, or two newly
 * started daemons would never confirm each other.
 */
static void handle_unconfirmed(struct link *link, struct tunnel_peer *peer,
                               const struct vxlan_nonce *question)
{
    if (is_set(question) || link->engine->now_ns - peer->challenged_ns >= SHORTEST_CHALLENGE_GAP_NS)
        challenge(link, peer, question);
    schedule_retries(link, peer, TRIES);
}

bool tunnel_auth_admit(struct link *link, struct tunnel_peer *peer, struct parsed_packet *parsed)
{
    uint32_t size = parsed->size - min_u64(parsed->size, TUNNEL_TRAILER_BYTES);
    struct vxlan_challenge message = {0};
    struct tunnel_trailer trailer;
    struct tunnel_key key;

    memcpy(&trailer, parsed->bytes + size, parsed->size - size);
    if (unlikely(!size ||
                 !verify(link->overlay->keyring, peer, parsed->bytes, size, &trailer, &key))) {
        reject_packet(link, peer, parsed);
        return false;
    }

    uint64_t sequence = tunnel_mac_sequence_of(&trailer);
    bool is_challenge = vxlan_read_challenge(parsed->bytes, size, &message);
    if (unlikely(is_challenge))
        check_answer(peer, &message.answer, &key, sequence);
    if (unlikely(!is_current(peer, &trailer.incarnation))) {
        link->counters.replayed_packets += !is_challenge;
        handle_unconfirmed(link, peer, &message.question);
        return false;
    }
    if (unlikely(!replay_window_admit(&peer->window, sequence))) {
        link->counters.replayed_packets++;
        return false;
    }
    set_state(peer, TUNNEL_AUTHENTICATED);
    if (unlikely(is_challenge) && is_set(&message.question))
        send_challenge(link, peer, &(struct vxlan_challenge){.answer = message.question});
    parsed->size = size;
    return !is_challenge;
}
