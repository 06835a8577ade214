/*
 * The initiator's side of a single operation. A command takes a slot, sends one request, and ends
 * within a bounded time. Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include "services/rma/slot.h"

struct rma_core;

/* The part of a transfer that one command carries. */
struct rma_chunk {
    struct transfer *transfer; /* NULL if the application submitted the command. */
    uint64_t at;               /* The offset in the transfer. */
    uint64_t grant;            /* The grant's number in the keyring. */
    /* Denials since the keyring's oldest grant was `oldest_grant`. */
    uint64_t denials, oldest_grant;
};

struct rma_command {
    struct rma_slot slot;
    struct fv_rma_peer *peer;
    uint8_t *buffer;
    void *context;
    struct rma_chunk chunk;
    int status;
    uint64_t submitted_ns, issued_ns, ended_ns;
    struct rma_tag request_tag;
    /* The nonce of packet 0 of a read's answer, so that two answers are never mixed. */
    uint64_t first_sequence;
};

struct commands {
    struct slots slots;
    uint32_t unused; /* How many more commands the application may submit. */
    struct list completed;
    bool has_new_completions;
};

/* Makes `count` slots for the application, and as many for transfers. Returns 0 or -ENOMEM. */
int commands_init(struct commands *commands, uint32_t count, uint64_t seed);

/* Checks the arguments of a command or a transfer. */
bool command_is_valid(uint32_t operation, uint64_t offset, const void *buffer, size_t size,
                      uint64_t service_class);

/* These implement fv_rma_submit() and fv_rma_poll(). */
int command_submit(struct fv_rma_peer *peer, const struct fv_rma_command *given, uint64_t now_ns);
bool command_poll(struct commands *commands, struct fv_rma_completion *completion);

/* Queues a command. Its arguments must be valid and include a timeout, and a slot must be free. */
struct rma_command *command_create(struct fv_rma_peer *peer, const struct fv_rma_command *params,
                                   uint64_t now_ns);

/* Ends all of a peer's commands with `status`. */
void command_cancel_all(struct fv_rma_peer *peer, int status);

/* For the core. */
void command_issue(struct rma_core *core, struct rma_slot *slot);
void command_take_answer(struct rma_core *core, const struct rma_packet *packet);
void command_expire(struct rma_core *core, struct rma_slot *slot);
