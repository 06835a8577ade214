#include "host/nic/overlay/keyring.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>

/* A peer that starts later sends a challenge of its own, so a few tries are enough. */
#define FIRST_TRIES 3

static int compare_with_peer(const void *address, const void *peer)
{
    return memcmp(address, &(*(struct tunnel_peer *const *)peer)->address, sizeof(union ibv_gid));
}

struct tunnel_peer *keyring_find(const struct keyring *keyring, const union ibv_gid *address)
{
    struct tunnel_peer **found = keyring ? bsearch(address, keyring->peers, keyring->peer_count,
                                                   sizeof(struct tunnel_peer *), compare_with_peer)
                                         : NULL;

    return found ? *found : NULL;
}

static struct tunnel_peer *make_peer(const struct keyring *keyring, const union ibv_gid *address)
{
    struct tunnel_peer *peer = calloc(1, sizeof(*peer));
    struct tunnel_direction direction = {keyring->host, *address, .port = keyring->port};

    arc4random_buf(&direction.incarnation, sizeof(direction.incarnation));
    if (!peer || !tunnel_derive(keyring->deriver, &direction, &peer->sending_key)) {
        free(peer);
        return NULL;
    }
    peer->address = *address;
    peer->tries_left = FIRST_TRIES;
    return peer;
}

static bool fill(struct keyring *keyring, const struct net_table *table,
                 const struct keyring *former)
{
    keyring->host = table->host;
    keyring->port = table->vxlan_port;
    keyring->peers = calloc(table->daemon_count, sizeof(struct tunnel_peer *));
    keyring->deriver = tunnel_make_deriver(&keyring->secret);
    if (!keyring->peers || !keyring->deriver || !tagger_make(&keyring->signer) ||
        !tagger_make(&keyring->verifier) || !tagger_make(&keyring->shared_signer))
        return false;
    if (former && (!gid_equals(&former->host, &keyring->host) || former->port != keyring->port))
        former = NULL;
    for (uint32_t i = 0; i < table->peer_count; i++) {
        const struct net_peer *host = &table->peers[i];
        struct tunnel_peer *peer = keyring_find(former, &host->address);

        if (!host->is_daemon)
            continue;
        if (!peer && !(peer = make_peer(keyring, &host->address)))
            return false;
        peer->keyrings++;
        keyring->peers[keyring->peer_count++] = peer;
    }
    return true;
}

int keyring_make(struct keyring **made, const struct net_table *table, const struct keyring *former,
                 const char *secret_path, struct reason *reason)
{
    struct keyring *keyring = calloc(1, sizeof(*keyring));
    struct reason cause = {"the daemon is out of memory, or OpenSSL lacks AES or CMAC"};
    int error = keyring ? 0 : -ENOMEM;

    if (!error && former)
        keyring->secret = former->secret;
    else if (!error)
        error = site_secret_load(&keyring->secret, secret_path, &cause);
    if (!error && !fill(keyring, table, former))
        error = -ENOMEM;
    if (error) {
        keyring_free(keyring);
        return reason_set(reason, error, "cannot authenticate tunnels: %.350s", cause.text);
    }
    *made = keyring;
    return 0;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (uint32_t i = 0; i < keyring->peer_count; i++) {
        if (--keyring->peers[i]->keyrings == 0) {
            OPENSSL_cleanse(keyring->peers[i], sizeof(struct tunnel_peer));
            free(keyring->peers[i]);
        }
    }
    free(keyring->peers);
    EVP_MAC_CTX_free(keyring->deriver);
    tagger_destroy(&keyring->signer);
    tagger_destroy(&keyring->verifier);
    tagger_destroy(&keyring->shared_signer);
    OPENSSL_cleanse(&keyring->secret, sizeof(keyring->secret));
    free(keyring);
}
