/*
 * How a memory server and its client prove to each other that they have the site secret. A proof is
 * an HMAC-SHA-256 over the client's nonce, the server's challenge and the connection's identity, so
 * it can be neither replayed nor relayed. protocol.h shows the exchange. The functions keep no
 * state.
 */
#pragma once

#include <limits.h>
#include <rdma/rdma_cma.h>

#include "secret/site_secret.h"
#include "services/swap/protocol/protocol.h"

struct swap_secret {
    uint8_t key[SITE_KEY_BYTES]; /* Derived from the site secret, for proofs only. */
    char path[PATH_MAX];         /* The site secret's file. */
};

/* With no `path`, reads the default site secret. Returns 0, or a negative errno with the cause. */
int swap_secret_load(struct swap_secret *secret, const char *path, struct reason *reason);

/*
 * The identity of a connection, as rdma_cm reports it to both ends. The two connections of a relay
 * would have different identities.
 */
struct channel_binding {
    union ibv_gid server_ip;
    uint32_t server_port, client_qpn;
};

/* `id` has its QP, and is about to connect. */
struct channel_binding channel_binding_at_client(struct rdma_cm_id *id);
/* `request` is a connection request. */
struct channel_binding channel_binding_at_server(const struct rdma_cm_event *request);

/* The data that both proofs cover, with the hello's `proof` taken as zero. It has no padding. */
struct handshake {
    struct swap_hello hello;
    struct token challenge;
    struct channel_binding binding;
};

struct token handshake_make_challenge(void);

/* Adds the start of the challenge, and the client's proof, to the hello. */
void handshake_sign_hello(struct handshake *handshake, const struct swap_secret *secret);

/* Returns 0, REJECT_CHALLENGE or REJECT_PROOF. */
uint32_t handshake_check_hello(const struct handshake *handshake, const struct swap_secret *secret);

/* The server's proof also covers the rest of the welcome. */
void handshake_sign_welcome(const struct handshake *handshake, const struct swap_secret *secret,
                            struct swap_welcome *welcome);
bool handshake_check_welcome(const struct handshake *handshake, const struct swap_secret *secret,
                             const struct swap_welcome *welcome);
