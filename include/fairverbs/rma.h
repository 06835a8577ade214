/*
 * libfairverbs-rma: encrypted remote memory access with no connections. See fv_rma(3).
 *
 * Threads. An endpoint and its peers belong to one thread at a time, the owner. The endpoint makes
 * progress only while the owner is in fv_rma_run() or in a function that blocks. That is true of a
 * target too, since its loop serves the requests. Callbacks run in the loop. They may call any
 * function except fv_rma_run(), fv_rma_close() and the functions that block.
 *
 * Errors. Results and statuses are 0 or a negative errno. An operation ends with one of these:
 *
 *   status      meaning                                                  was it carried out?
 *   0           done                                                     yes
 *   -EACCES     the key is wrong or stale, or there is no such region    no
 *   -ERANGE     the bytes are not all within the region                  no
 *   -EBUSY      refused: the target is overloaded                        no
 *   -ETIME      never dispatched: this endpoint had no room in time      no
 *   -ETIMEDOUT  a read got no complete answer in time                    perhaps
 *   -ECOMM      a write or rekey timed out                               perhaps, but not later
 *   -ECANCELED  its peer was detached, or its endpoint closed            perhaps
 *   -EIO        the device has failed                                    perhaps
 *
 * After a failed read, the buffer may hold part of the requested bytes, but never any other data.
 *
 * Structures. Where there is a `struct_size`, set it to sizeof the structure, and leave the members
 * that you do not use zero: zero always selects the default. Later releases add members at the end.
 */
#ifndef FAIRVERBS_RMA_H
#define FAIRVERBS_RMA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The largest size of one command, in bytes. */
#define FV_RMA_MAX_COMMAND_SIZE 4096
/* Classes of service are 0, the default, to 3, the most urgent. */
#define FV_RMA_CLASSES 4
/* A timeout that never expires. */
#define FV_RMA_FOREVER UINT64_MAX

/* Operations. A region allows any set of them. */
enum {
    FV_RMA_READ = 1,
    FV_RMA_WRITE = 2,
    FV_RMA_REKEY = 4, /* Writes the region's next struct fv_rma_key, at offset 0. */
};

struct fv_rma;      /* An endpoint, which can be both initiator and target. */
struct fv_rma_peer; /* An initiator's state for one target. The target keeps no state for it. */

/* Describes a result or a status of this library. */
const char *fv_rma_strerror(int status);

/* The full cause of this thread's latest failure in fv_rma_open() or fv_rma_attach(). */
const char *fv_rma_last_error(void);

/* Keys. These need no endpoint, and work on any thread. The library wipes its own copies. */

/* A region's key, which gives full access to the region. Do not give two regions the same key. */
struct fv_rma_key {
    uint8_t bytes[16];
};

/* Allows one client one kind of operation on one region. Send its bytes over a secret channel. */
struct fv_rma_grant {
    uint32_t region, operation;
    uint64_t client;
    struct fv_rma_key key;
};

/* Generates a random key. Returns 0 or -EIO. */
int fv_rma_make_key(struct fv_rma_key *key);

/*
 * Derives `grant->key` from the other members of `grant`. A client is identified by `host`, which
 * is its fv_rma_host(), and by any number that you choose for `grant->client`. Returns 0, -EINVAL
 * or -EIO.
 */
int fv_rma_derive(const struct fv_rma_key *region_key, const char *host,
                  struct fv_rma_grant *grant);

/* Endpoints. */

struct fv_rma_options {
    size_t struct_size;
    /*
     * "HOST:PORT", "[IPV6]:PORT" or ":PORT" to be a target at that address; port 0 picks a free
     * port. The host selects the device and the source address. An initiator needs no address, or
     * may give "HOST" alone.
     */
    const char *address;
    /*
     * "NAME" or "NAME:PORT". Default: the device that has `address`, or else the first active port.
     */
    const char *device;
    uint64_t traffic_class; /* For every packet: DSCP times four. */

    /* A transfer that makes no progress for this long fails. 10 ms to an hour; default 5 s. */
    uint64_t peer_timeout_ns;
    /* How long an idle loop polls before it sleeps. Default 200 us. */
    uint64_t spin_ns;
    /*
     * Transfers slow down when a command's issue delay exceeds `local_delay_ns`, or the rest of its
     * total delay exceeds `remote_delay_ns`. Defaults 100 and 200 us. A transfer that is already
     * slow tolerates up to eight times `remote_delay_ns`.
     */
    uint64_t local_delay_ns, remote_delay_ns;

    uint32_t max_regions; /* Regions are numbered below this. Default 1024. */
    /*
     * The number of slots for submitted commands. Transfers have as many slots again, and so have
     * incoming writes. Default 256.
     */
    uint32_t max_commands;
    /* The most packets of data that may be solicited at once. At least 32; default 128. */
    uint32_t window_packets;
    /* Packets that can wait for the loop. At least twice the window; default eight times. */
    uint32_t receive_depth;
};

/* `options` may be NULL. Fails with -EINVAL, -ENODEV, -EADDRINUSE or the device's error. */
int fv_rma_open(const struct fv_rma_options *options, struct fv_rma **opened);

/* Ends every transfer, with its callback, and frees the endpoint and its peers. Accepts NULL. */
void fv_rma_close(struct fv_rma *rma);

/* The port at which the endpoint is a target, or 0. */
uint16_t fv_rma_port(const struct fv_rma *rma);

/* The endpoint's numeric source address. The string lasts as long as the endpoint. */
const char *fv_rma_host(const struct fv_rma *rma);

/*
 * Does the work that is due. If there is none, and no completion to be polled, it waits for up to
 * `timeout_ns`. Returns 0; -EINTR if a signal ended its sleep; -EDEADLK in a callback; -EIO once
 * the device has failed, and in the child of a fork.
 */
int fv_rma_run(struct fv_rma *rma, uint64_t timeout_ns);

/*
 * A descriptor for poll or epoll, readable whenever fv_rma_run(rma, 0) has something to do. Do not
 * read or close it, and poll all completions before you sleep on it.
 */
int fv_rma_fd(struct fv_rma *rma);

struct fv_rma_stats {
    size_t struct_size;
    /* As a target. */
    uint64_t served_reads, served_writes, served_rekeys;
    uint64_t denied_requests, refused_requests; /* Denied for key or range; refused for load. */
    uint64_t abandoned_writes;                  /* Their data did not come in time. */
    /* As an initiator. */
    uint64_t retries; /* Of the commands of transfers. */
    uint64_t sent_packets, received_packets;
    /* Dropped packets. */
    uint64_t malformed_packets, wrong_version_packets, unauthentic_packets;
    uint64_t stale_packets;      /* Duplicates, or of an operation that has ended. */
    uint64_t unroutable_packets; /* Not sent: the device gave no address handle. */
};

/* Fills in as much as `stats->struct_size` has room for. */
void fv_rma_get_stats(struct fv_rma *rma, struct fv_rma_stats *stats);

/* Targets. */

/*
 * Exposes any memory as a region that allows a set of `operations`. The memory is not registered
 * with the device, and the library touches it only in the loop. Returns 0, -EINVAL, or -EEXIST if
 * the region's number is in use.
 */
int fv_rma_expose(struct fv_rma *rma, uint32_t region, void *memory, size_t size,
                  uint32_t operations, const struct fv_rma_key *key);

/* Removes a region. The library does not touch its memory again. Returns 0 or -ENOENT. */
int fv_rma_withdraw(struct fv_rma *rma, uint32_t region);

/* Initiators. */

/*
 * Looks up the target at "HOST:PORT", and blocks until that is done. One peer serves for all of the
 * target's regions, and stays valid if the target restarts. Fails with -EINVAL, -ECONNREFUSED,
 * -EHOSTUNREACH, -EPROTONOSUPPORT, or -ETIMEDOUT after `peer_timeout_ns`.
 */
int fv_rma_attach(struct fv_rma *rma, const char *address, struct fv_rma_peer **attached);

/* Cancels the peer's commands and transfers, wipes its grants and frees it. Accepts NULL. */
void fv_rma_detach(struct fv_rma_peer *peer);

/* The lower layer: single operations, in no order, with no retries and no congestion control. */

struct fv_rma_command {
    size_t struct_size;
    const struct fv_rma_grant *grant; /* Selects the operation and the region. It is copied. */
    uint64_t offset;
    void *buffer; /* Any memory. The library owns it until the completion. */
    size_t size;
    uint64_t service_class;
    /*
     * Applies to each wait: for dispatch, for an answer, and in a write for a second answer. So a
     * command ends within three timeouts. 1 us to 10 s; default 100 ms.
     */
    uint64_t timeout_ns;
    void *context;
};

struct fv_rma_completion {
    size_t struct_size;
    void *context;
    int64_t status;
    uint64_t issue_delay_ns, total_delay_ns; /* From submission to dispatch, and to the end. */
};

/*
 * Queues a command, which is sent when the loop next runs. The command occupies a slot until its
 * completion has been polled. Fails with -EAGAIN if no slot is free, -EMSGSIZE, -EINVAL or -EIO.
 */
int fv_rma_submit(struct fv_rma_peer *peer, const struct fv_rma_command *command);

/* Takes the oldest completion and returns 1, or returns 0. It does not run the loop. */
int fv_rma_poll(struct fv_rma *rma, struct fv_rma_completion *completion);

/* The upper layer: transfers of any size, which are split into commands, paced and retried. */

/*
 * Gives the peer a grant for its transfers. The peer keeps the latest 16 grants for each region and
 * operation. It tries the next grant when one is denied, and wipes the older grants when a newer
 * one works. So no transfer fails across a rekey, if the new grant was added first. Returns 0,
 * -EINVAL or -ENOMEM.
 */
int fv_rma_add_grant(struct fv_rma_peer *peer, const struct fv_rma_grant *grant);

/* Wipes the peer's grants for a region. */
void fv_rma_drop_grants(struct fv_rma_peer *peer, uint32_t region);

struct fv_rma_transfer {
    size_t struct_size;
    uint32_t region, operation;
    uint64_t offset;
    void *buffer; /* Any memory. The library owns it until `done` is called. */
    size_t size;
    uint64_t service_class;
    /* Called once, from the loop. After any failure, a write may have been made in part. */
    void (*done)(int status, void *context);
    void *context;
};

/*
 * Starts a transfer. Its parts are carried out in any order, and a part of a write may be applied
 * twice. Fails with -EACCES if the peer has no grant for it, -EINVAL, -ENOMEM or -EIO; `done` is
 * then not called.
 */
int fv_rma_start(struct fv_rma_peer *peer, const struct fv_rma_transfer *transfer);

/*
 * Each starts a transfer and runs the loop until the transfer ends, even across signals. They
 * return the transfer's status, an error of fv_rma_start(), or -EDEADLK.
 */
int fv_rma_read(struct fv_rma_peer *peer, uint32_t region, uint64_t offset, void *buffer,
                size_t size, unsigned service_class);
int fv_rma_write(struct fv_rma_peer *peer, uint32_t region, uint64_t offset, const void *buffer,
                 size_t size, unsigned service_class);

/*
 * Replaces the region's key, after which every grant from the old key fails. The peer derives its
 * own rekey grant for the new key. Run only one rekey of a region at a time, and after -ECOMM
 * repeat the call with the same key.
 */
int fv_rma_rekey(struct fv_rma_peer *peer, uint32_t region, const struct fv_rma_key *key);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
