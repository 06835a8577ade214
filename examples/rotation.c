/*
 * Distributes and rotates keys among three processes: a target, a client and a control plane.
 *
 *   cc rotation.c -o rotation $(pkg-config --cflags --libs fairverbs-rma)
 *   fairverbs run -- ./rotation 127.0.0.1:7100
 *
 * Keys and grants are secrets, so they need an encrypted channel on which the control plane can
 * authenticate its peer. Here that is a socket pair; between hosts, use mutual TLS or ssh. Never
 * send them with libfairverbs-rpc, which neither encrypts nor authenticates.
 */
#include <fairverbs/rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REGION = 1,
    CLIENT = 1001,
    ROTATIONS = 10,
};

static const char *address;
static struct fv_rma *rma;

static void check(int status, const char *step)
{
    if (status)
        exit(fprintf(stderr, "%s: %s %s\n", step, fv_rma_strerror(status), fv_rma_last_error()) >
             0);
}

static void hear(int channel, void *message, size_t size)
{
    if (recv(channel, message, size, 0) <= 0)
        exit(1);
}

/* The target is given the first key, and its code takes no part in the rotations. */
static void be_target(int channel)
{
    static char text[] = "a secret";
    struct fv_rma_key key;

    hear(channel, &key, sizeof(key));
    check(fv_rma_open(&(struct fv_rma_options){sizeof(struct fv_rma_options), .address = address},
                      &rma),
          "opening");
    check(fv_rma_expose(rma, REGION, text, sizeof(text), FV_RMA_READ | FV_RMA_REKEY, &key),
          "exposing");
    explicit_bzero(&key, sizeof(key));
    send(channel, "", 1, 0);
    while (recv(channel, &key, 1, MSG_DONTWAIT))
        check(fv_rma_run(rma, 10000000), "serving");
}

/* The client sends its address, and then reads continuously, adding each grant as it arrives. */
static void be_client(int channel)
{
    struct fv_rma_peer *peer;
    struct fv_rma_grant grant;
    char text[9] = "";
    unsigned reads = 0;

    check(fv_rma_open(NULL, &rma), "opening");
    check(fv_rma_attach(rma, address, &peer), "attaching");
    send(channel, fv_rma_host(rma), strlen(fv_rma_host(rma)) + 1, 0);
    for (ssize_t size; (size = recv(channel, &grant, sizeof(grant), reads ? MSG_DONTWAIT : 0));) {
        if (size > 0) {
            check(fv_rma_add_grant(peer, &grant), "adding a grant");
            explicit_bzero(&grant, sizeof(grant));
            send(channel, "", 1, 0);
        }
        check(fv_rma_read(peer, REGION, 0, text, sizeof(text), 0), "reading");
        reads++;
    }
    printf("read '%s' %u times, and none failed\n", text, reads);
}

static void hand_out(int client, const char *host, const struct fv_rma_key *key)
{
    struct fv_rma_grant grant = {.region = REGION, .operation = FV_RMA_READ, .client = CLIENT};

    check(fv_rma_derive(key, host, &grant), "deriving");
    send(client, &grant, sizeof(grant), 0);
    hear(client, &grant, 1);
    explicit_bzero(&grant, sizeof(grant));
}

/*
 * The control plane sends the next key's grants, and then rekeys. A client that gets no new grant
 * loses access.
 */
static void rotate(int client, struct fv_rma_key *key)
{
    struct fv_rma_grant own = {.region = REGION, .operation = FV_RMA_REKEY};
    struct fv_rma_peer *peer;
    char host[64];

    check(fv_rma_open(NULL, &rma), "opening");
    check(fv_rma_attach(rma, address, &peer), "attaching");
    check(fv_rma_derive(key, fv_rma_host(rma), &own), "deriving");
    check(fv_rma_add_grant(peer, &own), "adding a grant");
    hear(client, host, sizeof(host));
    hand_out(client, host, key);
    for (int i = 0; i < ROTATIONS; i++) {
        check(fv_rma_make_key(key), "making a key");
        hand_out(client, host, key);
        check(fv_rma_rekey(peer, REGION, key), "rekeying");
        usleep(10000);
    }
    fv_rma_close(rma);
}

/*
 * Forks a process for a role, and returns the channel to it. The process ends when the channel is
 * shut down.
 */
static int start(void (*role)(int channel))
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
        exit(1);
    if (fork() == 0) {
        close(ends[0]);
        role(ends[1]);
        fv_rma_close(rma);
        exit(0);
    }
    close(ends[1]);
    return ends[0];
}

static int end(int channel)
{
    int status = 1;

    shutdown(channel, SHUT_WR);
    wait(&status);
    return status;
}

int main(int argc, char **argv)
{
    struct fv_rma_key key;

    if (argc != 2)
        return fprintf(stderr, "usage: rotation HOST:PORT\n"), 2;
    address = argv[1];

    int target = start(be_target);
    check(fv_rma_make_key(&key), "making a key");
    send(target, &key, sizeof(key), 0);
    hear(target, &(char){0}, 1);

    int client = start(be_client);
    rotate(client, &key);
    explicit_bzero(&key, sizeof(key));
    return end(client) || end(target);
}
