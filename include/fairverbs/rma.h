/*
 * libfairverbs-rma: encrypted remote memory access with no connections. See fv_rma(3).
 *
 * Threads. An endpoint and its peers belong to one thread at a time, the owner, and nothing happens
 * unless the owner is in fv_rma_run() or a function that blocks. That holds for a target too: its
 * loop does the work. Callbacks run there, and may use every function but those and fv_rma_close().
 *
 * Errors. Results and statuses are 0 or a negative errno. An operation ends with one of these:
 *
 *   status      meaning                                                  was it carried out?
 *   0           done                                                     yes
 *   -EACCES     the key is wrong or stale, or there is no such region    no
 *   -ERANGE     the bytes are not all within the region                  no
 *   -EBUSY      refused: the target has too much to do                   no
 *   -ETIME      never dispatched: this endpoint had no room in time      no
 *   -ETIMEDOUT  a read got no whole answer in time                       perhaps
 *   -ECOMM      a write or rekey timed out                               perhaps, but not later
 *   -ECANCELED  its peer was detached, or its endpoint closed            perhaps
 *   -EIO        the device has failed                                    perhaps
 *
 * After a failure a read's buffer may hold a part of what was asked for, and never anything else.
 *
 * Structures. Where there is a `struct_size`, set it to sizeof the structure, and leave zero what
 * you do not set: zero is always the default. Later releases add members at the end.
 */
#ifndef FAIRVERBS_RMA_H
#define FAIRVERBS_RMA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The most bytes of one command. */
#define FV_RMA_MAX_COMMAND_SIZE 4096
/* Classes of service are 0, the default, to 3, the most urgent. */
#define FV_RMA_CLASSES 4
/* As a timeout. */
#define FV_RMA_FOREVER UINT64_MAX

/* Operations. A region allows any set of them. */
enum {
    FV_RMA_READ = 1,
    FV_RMA_WRITE = 2,
    FV_RMA_REKEY = 4, /* Its bytes are the region's next struct fv_rma_key, at offset 0. */
};

struct fv_rma;      /* An endpoint, which can be both initiator and target. */
struct fv_rma_peer; /* What an initiator knows of one target. The target knows nothing of it. */

/* What a result or status means here. */
const char *fv_rma_strerror(int status);

/* The cause, in full, of this thread's latest failure in fv_rma_open() or fv_rma_attach(). */
const char *fv_rma_last_error(void);

/* Keys. These need no endpoint, and work on any thread. The library wipes its own copies. */

/* A region's key. Whoever has it can do anything to the region. Give no two regions the same. */
struct fv_rma_key {
    uint8_t bytes[16];
};

/* Lets one client do one operation on one region. Send it as it is, over a secret channel. */
struct fv_rma_grant {
    uint32_t region, operation;
    uint64_t client;
    struct fv_rma_key key;
};

/* A random one. Returns 0 or -EIO. */
int fv_rma_make_key(struct fv_rma_key *key);

/*
 * Fills in `grant->key`, for the rest of `grant`. A client is `host`, as its fv_rma_host() gives
 * it, and any number that you choose for `grant->client`. Returns 0, -EINVAL or -EIO.
 */
int fv_rma_derive(const struct fv_rma_key *region_key, const char *host,
                  struct fv_rma_grant *grant);

/* Endpoints. */

struct fv_rma_options {
    size_t struct_size;
    /*
     * "HOST:PORT", "[IPV6]:PORT" or ":PORT" to be a target there; port 0 picks a free one. A host
     * chooses the device and the source address. An initiator needs neither, and may give "HOST".
     */
    const char *address;
    /* "NAME" or "NAME:PORT". Default: the one with that address, or else the first active one. */
    const char *device;
    uint64_t traffic_class; /* For every packet: DSCP times four. */

    /* A transfer that gets nowhere for so long fails. 10 ms to an hour; default 5 s. */
    uint64_t peer_timeout_ns;
    /* After its last work, a waiting loop polls so long before it sleeps. Default 200 us. */
    uint64_t spin_ns;
    /* Transfers slow down beyond this issue delay, and this rest of the total. 100 and 200 us. */
    uint64_t local_delay_ns, remote_delay_ns;

    uint32_t max_regions; /* Regions are numbered below this. Default 1024. */
    /* Slots for commands; as many again for transfers, and for others' writes. Default 256. */
    uint32_t max_commands;
    /* Packets of data that may have been asked for at once, from 32. Default 128. */
    uint32_t window_packets;
    /* Packets that can wait for the loop, from twice the window. Default: eight times. */
    uint32_t receive_depth;
};

/* `options` may be NULL. Fails with -EINVAL, -ENODEV, -EADDRINUSE or what the device says. */
int fv_rma_open(const struct fv_rma_options *options, struct fv_rma **opened);

/* Ends every transfer, with its callback, and frees the endpoint and its peers. It takes NULL. */
void fv_rma_close(struct fv_rma *rma);

/* The port at which it is a target, or 0. */
uint16_t fv_rma_port(const struct fv_rma *rma);

/* The numeric address from which its packets come. It lasts as long as the endpoint. */
const char *fv_rma_host(const struct fv_rma *rma);

/*
 * Does the work that is due. If there is none, and no completion to be polled, it waits for up to
 * `timeout_ns`. Returns 0; -EINTR if a signal ended its sleep; -EDEADLK in a callback; -EIO once
 * the device has failed, and in the child of a fork.
 */
int fv_rma_run(struct fv_rma *rma, uint64_t timeout_ns);

/*
 * A descriptor for poll or epoll, readable whenever fv_rma_run(rma, 0) has something to do. Do not
 * read or close it, and take all completions before you sleep on it.
 */
int fv_rma_fd(struct fv_rma *rma);

struct fv_rma_stats {
    size_t struct_size;
    /* As a target. */
    uint64_t served_reads, served_writes, served_rekeys;
    uint64_t denied_requests, refused_requests; /* For their key or range; for load. */
    uint64_t abandoned_writes;                  /* Their data did not come in time. */
    /* As an initiator. */
    uint64_t retries; /* Of the commands of transfers. */
    uint64_t sent_packets, received_packets;
    /* Dropped packets. */
    uint64_t malformed_packets, wrong_version_packets, unauthentic_packets;
    uint64_t stale_packets;      /* Of an operation that is over, or seen before. */
    uint64_t unroutable_packets; /* Not sent: the device gave no address handle. */
};

/* Fills in as much as `stats->struct_size` has room for. */
void fv_rma_get_stats(struct fv_rma *rma, struct fv_rma_stats *stats);

/* Targets. */

/*
 * Makes any memory a region, for a set of `operations`. It is not registered with the device, and
 * only the loop touches it. Returns 0, -EINVAL, or -EEXIST if the number is in use.
 */
int fv_rma_expose(struct fv_rma *rma, uint32_t region, void *memory, size_t size,
                  uint32_t operations, const struct fv_rma_key *key);

/* Afterwards the memory is not touched again. Returns 0 or -ENOENT. */
int fv_rma_withdraw(struct fv_rma *rma, uint32_t region);

/* Initiators. */

/*
 * Finds the target at "HOST:PORT", and blocks meanwhile. One peer serves for all its regions, and
 * follows it through restarts. Fails with -EINVAL, -ECONNREFUSED, -EHOSTUNREACH, -EPROTONOSUPPORT,
 * or -ETIMEDOUT after `peer_timeout_ns`.
 */
int fv_rma_attach(struct fv_rma *rma, const char *address, struct fv_rma_peer **attached);

/* Cancels its commands and transfers, wipes its grants and frees it. It takes NULL. */
void fv_rma_detach(struct fv_rma_peer *peer);

/* The lower layer: single operations, in no order, with no retries and no congestion control. */

struct fv_rma_command {
    size_t struct_size;
    const struct fv_rma_grant *grant; /* Says what to do, and to which region. It is copied. */
    uint64_t offset;
    void *buffer; /* Any memory. It is the library's until the completion. */
    size_t size;
    uint64_t service_class;
    /*
     * For each wait: for dispatch, for an answer, and with a write for a second answer. So it ends
     * within three of them. 1 us to 10 s; default 100 ms.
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
 * Queues a command, which leaves when the loop next runs. It has a slot until its completion has
 * been polled. Fails with -EAGAIN if none is free, -EMSGSIZE, -EINVAL or -EIO.
 */
int fv_rma_submit(struct fv_rma_peer *peer, const struct fv_rma_command *command);

/* Takes the oldest completion and returns 1, or returns 0. It does not run the loop. */
int fv_rma_poll(struct fv_rma *rma, struct fv_rma_completion *completion);

/* The upper layer: transfers of any size, cut up, paced and tried again. */

/*
 * Gives the peer a grant for its transfers. It holds the latest 16 for each region and operation,
 * moves on to the next when one is denied, and wipes the older when a newer works. So a grant that
 * is given before its rekey lets no transfer fail. Returns 0, -EINVAL or -ENOMEM.
 */
int fv_rma_add_grant(struct fv_rma_peer *peer, const struct fv_rma_grant *grant);

/* Wipes those of a region. */
void fv_rma_drop_grants(struct fv_rma_peer *peer, uint32_t region);

struct fv_rma_transfer {
    size_t struct_size;
    uint32_t region, operation;
    uint64_t offset;
    void *buffer; /* Any memory. It is the library's until `done` is called. */
    size_t size;
    uint64_t service_class;
    /* Called once, from the loop. After any failure, a write may have been made in part. */
    void (*done)(int status, void *context);
    void *context;
};

/*
 * Its parts are done in no order, and a part of a write may be done twice. If this fails, `done` is
 * not called: with -EACCES if the peer has no grant for it, -EINVAL, -ENOMEM or -EIO.
 */
int fv_rma_start(struct fv_rma_peer *peer, const struct fv_rma_transfer *transfer);

/*
 * Each makes a transfer and runs the loop until it is over; signals do not end it. They return its
 * status, an error of fv_rma_start(), or -EDEADLK.
 */
int fv_rma_read(struct fv_rma_peer *peer, uint32_t region, uint64_t offset, void *buffer,
                size_t size, unsigned service_class);
int fv_rma_write(struct fv_rma_peer *peer, uint32_t region, uint64_t offset, const void *buffer,
                 size_t size, unsigned service_class);

/*
 * Every grant from the old key fails from then on. The peer derives its own next grant to rekey.
 * Make one rekey of a region at a time; after -ECOMM, make the same one again.
 */
int fv_rma_rekey(struct fv_rma_peer *peer, uint32_t region, const struct fv_rma_key *key);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
