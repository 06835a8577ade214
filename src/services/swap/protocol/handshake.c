#include "services/swap/protocol/handshake.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "services/adapter/address.h"

#define KEY_PURPOSE "fairverbs swap handshake"

int swap_secret_load(struct swap_secret *secret, const char *path, struct reason *reason)
{
    const uint32_t protocol = SWAP_PROTOCOL;
    struct site_secret site;
    int error = site_secret_load(&site, path, reason);

    if (error)
        return error;
    memcpy(secret->path, site.path, sizeof(secret->path));
    error = site_secret_derive(&site, KEY_PURPOSE, &protocol, sizeof(protocol), secret->key);
    OPENSSL_cleanse(&site, sizeof(site));
    return error ? reason_set(reason, error, "OpenSSL cannot derive a key from the secret") : 0;
}

/* iWARP does not tell the server the client's QP number. */
static struct channel_binding bind_channel(const struct rdma_cm_id *id,
                                           const struct sockaddr *server, uint32_t client_qpn)
{
    bool is_iwarp = id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
    union ip_address ip;

    memcpy(&ip, server, sizeof(ip)); /* A cast would break the rules of aliasing. */
    return (struct channel_binding){address_to_gid(&ip), ntohs(ip.ipv4.sin_port),
                                    is_iwarp ? 0 : client_qpn};
}

struct channel_binding channel_binding_at_client(struct rdma_cm_id *id)
{
    return bind_channel(id, rdma_get_peer_addr(id), id->qp->qp_num);
}

struct channel_binding channel_binding_at_server(const struct rdma_cm_event *request)
{
    return bind_channel(request->id, rdma_get_local_addr(request->id), request->param.conn.qp_num);
}

struct token handshake_make_challenge(void)
{
    struct token challenge;

    arc4random_buf(&challenge, sizeof(challenge));
    challenge.bytes[0] |= 1; /* A client that has had no challenge sends zeros. */
    return challenge;
}

/* Computes the server's proof of `welcome`, or the client's proof if `welcome` is NULL. */
static struct token prove(const struct handshake *handshake, const struct swap_secret *secret,
                          const struct swap_welcome *welcome)
{
    struct {
        struct handshake handshake;
        uint64_t is_server, session, quota_bytes;
    } claim = {*handshake, !!welcome, welcome ? welcome->session : 0,
               welcome ? welcome->quota_bytes : 0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct token proof;

    static_assert(sizeof(claim) == 120, "padding would be hashed");
    claim.handshake.hello.proof = (struct token){0};
    if (!HMAC(EVP_sha256(), secret->key, sizeof(secret->key), (const uint8_t *)&claim,
              sizeof(claim), digest, NULL))
        arc4random_buf(digest, sizeof(digest)); /* The proof then matches nothing. */
    memcpy(&proof, digest, sizeof(proof));
    return proof;
}

static bool is_same_proof(struct token expected, const struct token *given)
{
    return CRYPTO_memcmp(&expected, given, sizeof(expected)) == 0;
}

void handshake_sign_hello(struct handshake *handshake, const struct swap_secret *secret)
{
    struct swap_hello *hello = &handshake->hello;

    memcpy(hello->challenge_start, &handshake->challenge, sizeof(hello->challenge_start));
    hello->proof = prove(handshake, secret, NULL);
}

uint32_t handshake_check_hello(const struct handshake *handshake, const struct swap_secret *secret)
{
    const struct swap_hello *hello = &handshake->hello;

    if (memcmp(hello->challenge_start, &handshake->challenge, sizeof(hello->challenge_start)) != 0)
        return REJECT_CHALLENGE;
    return is_same_proof(prove(handshake, secret, NULL), &hello->proof) ? 0 : REJECT_PROOF;
}

void handshake_sign_welcome(const struct handshake *handshake, const struct swap_secret *secret,
                            struct swap_welcome *welcome)
{
    welcome->proof = prove(handshake, secret, welcome);
}

bool handshake_check_welcome(const struct handshake *handshake, const struct swap_secret *secret,
                             const struct swap_welcome *welcome)
{
    return is_same_proof(prove(handshake, secret, welcome), &welcome->proof);
}
