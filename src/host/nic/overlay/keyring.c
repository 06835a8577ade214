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

static struct tunnel_peer *create_peer(const struct keyring *keyring, const union ibv_gid *address)
{
    struct tunnel_peer *peer = calloc(1, sizeof(*peer));
    struct tunnel_direction direction = {keyring->host, *address, .port = keyring->port};

    arc4random_buf(&direction.incarnation, sizeof(direction.incarnation));
    if (!peer || !tunnel_mac_derive_key(keyring->kdf, &direction, &peer->sending_key)) {
        free(peer);
        return NULL;
    }
    peer->address = *address;
    peer->tries_left = FIRST_TRIES;
    return peer;
}

static bool fill(struct keyring *keyring, const struct net_table *table, const struct keyring *old)
{
    keyring->host = table->host;
    keyring->port = table->vxlan_port;
    keyring->peers = calloc(table->daemon_count, sizeof(struct tunnel_peer *));
    keyring->kdf = tunnel_mac_create_kdf(&keyring->secret);
    if (!keyring->peers || !keyring->kdf || !tunnel_mac_init(&keyring->signer) ||
        !tunnel_mac_init(&keyring->verifier) || !tunnel_mac_init(&keyring->shared_signer))
        return false;
    if (old && (!gid_equals(&old->host, &keyring->host) || old->port != keyring->port))
        old = NULL;
    for (uint32_t i = 0; i < table->peer_count; i++) {
        const struct net_peer *host = &table->peers[i];
        struct tunnel_peer *peer = keyring_find(old, &host->address);

        if (!host->is_daemon)
            continue;
        if (!peer && !(peer = create_peer(keyring, &host->address)))
            return false;
        peer->refcount++;
        keyring->peers[keyring->peer_count++] = peer;
    }
    return true;
}

int keyring_create(struct keyring **created, const struct net_table *table,
                   const struct keyring *old, const char *secret_path, struct reason *reason)
{
    struct keyring *keyring = calloc(1, sizeof(*keyring));
    struct reason cause = {"the daemon is out of memory, or OpenSSL lacks AES or CMAC"};
    int error = keyring ? 0 : -ENOMEM;

    if (!error && old)
        keyring->secret = old->secret;
    else if (!error)
        error = site_secret_load(&keyring->secret, secret_path, &cause);
    if (!error && !fill(keyring, table, old))
        error = -ENOMEM;
    if (error) {
        keyring_free(keyring);
        return reason_set(reason, error, "cannot authenticate tunnels: %.350s", cause.text);
    }
    *created = keyring;
    return 0;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (uint32_t i = 0; i < keyring->peer_count; i++) {
        if (--keyring->peers[i]->refcount == 0) {
            OPENSSL_cleanse(keyring->peers[i], sizeof(struct tunnel_peer));
            free(keyring->peers[i]);
        }
    }
    free(keyring->peers);
    EVP_MAC_CTX_free(keyring->kdf);
    tunnel_mac_destroy(&keyring->signer);
    tunnel_mac_destroy(&keyring->verifier);
    tunnel_mac_destroy(&keyring->shared_signer);
    OPENSSL_cleanse(&keyring->secret, sizeof(keyring->secret));
    free(keyring);
}
