/* The public functions of libfairverbs-rma, which run the core on a UD endpoint. */
#include <arpa/inet.h>
#include <sys/mman.h>

#include "cipher/entropy.h"
#include "services/datagram/endpoint.h"
#include "services/datagram/options.h"
#include "services/rma/core.h"

#define LOOKUP_PAUSE_NS (20 * MILLISECOND)

/* This is mapped with MADV_WIPEONFORK, so that a child cannot use the parent's QP. */
struct fv_rma {
    struct rma_core core;
    struct endpoint endpoint;
    char host[INET6_ADDRSTRLEN];
};

static _Thread_local struct reason last_error;

static struct fv_rma *rma_of(const struct fv_rma_peer *peer)
{
    return container_of(peer->core, struct fv_rma, core);
}

static bool is_inherited(const struct fv_rma *rma)
{
    return !rma->endpoint.protocol;
}

const char *fv_rma_strerror(int status)
{
    static const char *const texts[] = {
        [0] = "success",
        [EACCES] = "no key that is held opens the region",
        [ERANGE] = "the bytes are not all within the region",
        [EBUSY] = "refused: the target has too much to do",
        [ETIME] = "never dispatched: no room in time",
        [ETIMEDOUT] = "no answer in time",
        [ECOMM] = "no answer in time: outcome unknown",
        [ECANCELED] = "cancelled",
        [EAGAIN] = "every slot is in use: try again",
        [EMSGSIZE] = "a command is at most 4096 bytes",
        [ECONNREFUSED] = "nobody listens at the address",
        [EHOSTUNREACH] = "the device has no way to the address",
        [EPROTONOSUPPORT] = "what listens there speaks another protocol",
        [EIO] = "the device has failed",
        [EDEADLK] = "the loop cannot be run from a callback",
    };
    unsigned number = -(unsigned)status;

    return number < ARRAY_SIZE(texts) && texts[number] ? texts[number] : strerror((int)number);
}

const char *fv_rma_last_error(void)
{
    return last_error.text;
}

int fv_rma_make_key(struct fv_rma_key *key)
{
    uint64_t words[2];

    if (!entropy_draw_secret(words))
        return -EIO;
    memcpy(key, words, sizeof(*key));
    WIPE(words);
    return 0;
}

int fv_rma_derive(const struct fv_rma_key *region_key, const char *host, struct fv_rma_grant *grant)
{
    struct key_binding binding = {
        {[10] = 0xff, 0xff}, grant->client, grant->region, grant->operation};

    if (!rma_is_operation(grant->operation) || (inet_pton(AF_INET, host, binding.gid + 12) != 1 &&
                                                inet_pton(AF_INET6, host, binding.gid) != 1))
        return -EINVAL;

    struct cmac *cmac = cmac_create();
    bool is_made = cmac && cipher_derive(cmac, region_key, &binding, &grant->key);
    cmac_destroy(cmac);
    return is_made ? 0 : -EIO;
}

static void look_up(struct fv_rma_peer *peer)
{
    struct endpoint *endpoint = &rma_of(peer)->endpoint;

    directory_look_up(&endpoint->directory, peer->directory_entry, endpoint_now_ns(endpoint));
}

static void on_result(struct directory *directory, struct directory_entry *entry, int error)
{
    (void)directory;
    list_for_each (peer, &entry->users, struct fv_rma_peer, user) {
        peer->lookup_status = error;
        if (!error)
            peer_set_target(peer, &entry->info);
    }
}

static int start(struct fv_rma *rma, const struct fv_rma_options *options)
{
    struct packet_io *io = &rma->endpoint.queues.io;
    const uint8_t *gid = io->own.address.gid;
    struct rma_seed seed = {.incarnations.draw = entropy_draw};
    uint64_t first_ids[2];
    int error = endpoint_open(&rma->endpoint,
                              &(struct endpoint_options){options->address, options->device,
                                                         RMA_PROTOCOL, options->receive_depth,
                                                         options->traffic_class, options->spin_ns},
                              &last_error);

    if (error)
        return error;
    if (madvise(rma, sizeof(*rma), MADV_WIPEONFORK))
        return adapter_error("madvise", &last_error);
    if (!entropy_draw_secret(seed.incarnations.seed.words) || !entropy_draw_secret(first_ids))
        return adapter_error("getrandom", &last_error);
    seed.first_command = first_ids[0];
    seed.first_ticket = first_ids[1];
    if (rma_init(&rma->core, options, io, &seed))
        return reason_set(&last_error, -ENOMEM, "no memory, or %s", aes_failure_cause);
    if (IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid))
        inet_ntop(AF_INET, gid + 12, rma->host, sizeof(rma->host));
    else
        inet_ntop(AF_INET6, gid, rma->host, sizeof(rma->host));
    rma->core.look_up = look_up;
    rma->endpoint.protocol = &rma->core.protocol;
    rma->endpoint.directory.on_result = on_result;
    return 0;
}

static void destroy(struct fv_rma *rma)
{
    if (rma->core.io)
        rma_destroy(&rma->core);
    endpoint_close(&rma->endpoint);
    munmap(rma, sizeof(*rma));
}

int fv_rma_open(const struct fv_rma_options *options, struct fv_rma **opened)
{
    struct fv_rma_options resolved = {0};
    int error;

    *opened = NULL;
    if (options && options_copy(&resolved, sizeof(resolved),
                                SIZE_THROUGH(struct fv_rma_options, receive_depth), options))
        return reason_set(&last_error, -EINVAL, OPTIONS_MISMATCH);
    if ((error = rma_resolve_options(&resolved, &last_error)))
        return error;

    struct fv_rma *rma =
        mmap(NULL, sizeof(*rma), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rma == MAP_FAILED)
        return adapter_error("mmap", &last_error);
    if ((error = start(rma, &resolved)))
        destroy(rma);
    else
        *opened = rma;
    return error;
}

void fv_rma_close(struct fv_rma *rma)
{
    if (!rma || is_inherited(rma))
        return;
    rma_stop(&rma->core, -ECANCELED);
    endpoint_finish(&rma->endpoint);
    destroy(rma);
}

uint16_t fv_rma_port(const struct fv_rma *rma)
{
    return rma->endpoint.port;
}

const char *fv_rma_host(const struct fv_rma *rma)
{
    return rma->host;
}

static int run(struct fv_rma *rma, uint64_t timeout_ns)
{
    int error = endpoint_run(&rma->endpoint, timeout_ns);

    if (unlikely(error == -EIO)) {
        rma_stop(&rma->core, error);
        endpoint_advance_stopped(&rma->endpoint);
    }
    return error;
}

int fv_rma_run(struct fv_rma *rma, uint64_t timeout_ns)
{
    if (is_inherited(rma))
        return -EIO;
    return run(rma, list_is_empty(&rma->core.commands.completed) ? timeout_ns : 0);
}

int fv_rma_fd(struct fv_rma *rma)
{
    return endpoint_export_fd(&rma->endpoint);
}

void fv_rma_get_stats(struct fv_rma *rma, struct fv_rma_stats *stats)
{
    rma->core.stats.unroutable_packets = rma->endpoint.queues.unroutable;
    options_copy_out(stats, &rma->core.stats, sizeof(rma->core.stats));
}

int fv_rma_expose(struct fv_rma *rma, uint32_t region, void *memory, size_t size,
                  uint32_t operations, const struct fv_rma_key *key)
{
    return target_expose(&rma->core.target, region, memory, size, operations, key);
}

int fv_rma_withdraw(struct fv_rma *rma, uint32_t region)
{
    return target_withdraw(&rma->core, region);
}

static int await_lookup(struct fv_rma *rma, struct fv_rma_peer *peer)
{
    uint64_t end_ns = clock_now_ns() + rma->core.options.peer_timeout_ns;

    for (peer->lookup_status = -EAGAIN; peer->lookup_status == -EAGAIN;) {
        if (clock_now_ns() >= end_ns)
            return -ETIMEDOUT;
        look_up(peer);
        if (run(rma, LOOKUP_PAUSE_NS) == -EIO)
            return -EIO;
    }
    return peer->lookup_status;
}

int fv_rma_attach(struct fv_rma *rma, const char *address, struct fv_rma_peer **attached)
{
    int error = is_inherited(rma) ? -EIO : rma->endpoint.is_running ? -EDEADLK : 0;
    struct fv_rma_peer *peer = error ? NULL : peer_create(&rma->core);
    struct directory_entry *entry;

    *attached = NULL;
    if (!peer)
        return reason_set(&last_error, error ? error : -ENOMEM, "%s",
                          fv_rma_strerror(error ? error : -ENOMEM));
    if ((error =
             directory_join(&rma->endpoint.directory, address, &peer->user, &entry, &last_error))) {
        peer_destroy(peer);
        return error;
    }
    peer->directory_entry = entry;
    if ((error = await_lookup(rma, peer))) {
        fv_rma_detach(peer);
        return reason_set(&last_error, error, "cannot reach '%.100s': %s", address,
                          fv_rma_strerror(error));
    }
    *attached = peer;
    return 0;
}

void fv_rma_detach(struct fv_rma_peer *peer)
{
    if (!peer || is_inherited(rma_of(peer)))
        return;

    struct fv_rma *rma = rma_of(peer);
    directory_leave(peer->directory_entry, &peer->user);
    peer_destroy(peer);
    ciphers_forget(&rma->core.ciphers);
    endpoint_note_work(&rma->endpoint);
}

int fv_rma_submit(struct fv_rma_peer *peer, const struct fv_rma_command *command)
{
    struct fv_rma *rma = rma_of(peer);
    struct fv_rma_command params;

    if (options_copy(&params, sizeof(params), SIZE_THROUGH(struct fv_rma_command, context),
                     command))
        return -EINVAL;
    if (is_inherited(rma))
        return -EIO;
    endpoint_note_work(&rma->endpoint);
    return command_submit(peer, &params, endpoint_now_ns(&rma->endpoint));
}

int fv_rma_poll(struct fv_rma *rma, struct fv_rma_completion *completion)
{
    struct fv_rma_completion ours;

    if (is_inherited(rma) || !command_poll(&rma->core.commands, &ours))
        return 0;
    options_copy_out(completion, &ours, sizeof(ours));
    return 1;
}

int fv_rma_add_grant(struct fv_rma_peer *peer, const struct fv_rma_grant *grant)
{
    return peer_add_grant(peer, grant);
}

void fv_rma_drop_grants(struct fv_rma_peer *peer, uint32_t region)
{
    peer_drop_grants(peer, region);
}

int fv_rma_start(struct fv_rma_peer *peer, const struct fv_rma_transfer *transfer)
{
    struct fv_rma *rma = rma_of(peer);
    struct fv_rma_transfer params;

    if (options_copy(&params, sizeof(params), SIZE_THROUGH(struct fv_rma_transfer, context),
                     transfer))
        return -EINVAL;
    if (is_inherited(rma))
        return -EIO;
    endpoint_note_work(&rma->endpoint);
    return transfer_start(peer, &params);
}

static void end_wait(int status, void *result)
{
    *(int *)result = status;
}

static int transfer_and_wait(struct fv_rma_peer *peer, struct fv_rma_transfer transfer)
{
    struct fv_rma *rma = rma_of(peer);
    int status = -EINPROGRESS;

    transfer.struct_size = sizeof(transfer);
    transfer.done = end_wait;
    transfer.context = &status;

    int error = rma->endpoint.is_running ? -EDEADLK : fv_rma_start(peer, &transfer);
    /* Any failure of the loop also ends the transfer, so its result can be ignored. */
    while (!error && status == -EINPROGRESS)
        run(rma, FV_RMA_FOREVER);
    return error ? error : status;
}

int fv_rma_read(struct fv_rma_peer *peer, uint32_t region, uint64_t offset, void *buffer,
                size_t size, unsigned service_class)
{
    return transfer_and_wait(
        peer, (struct fv_rma_transfer){
                  .region = region, FV_RMA_READ, offset, buffer, size, service_class});
}

int fv_rma_write(struct fv_rma_peer *peer, uint32_t region, uint64_t offset, const void *buffer,
                 size_t size, unsigned service_class)
{
    return transfer_and_wait(
        peer, (struct fv_rma_transfer){
                  .region = region, FV_RMA_WRITE, offset, (void *)buffer, size, service_class});
}

int fv_rma_rekey(struct fv_rma_peer *peer, uint32_t region, const struct fv_rma_key *key)
{
    return transfer_and_wait(
        peer,
        (struct fv_rma_transfer){
            .region = region, FV_RMA_REKEY, 0, (void *)key, sizeof(*key), FV_RMA_CLASSES - 1});
}
