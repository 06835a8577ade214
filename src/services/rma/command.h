/* An initiator's single operations: a slot, one request, and an end within a set time. */
#pragma once

#include "services/rma/slot.h"

struct rma_core;

/* What a transfer must know when one of its commands has ended. */
struct rma_chunk {
    struct transfer *transfer; /* NULL for a command of the application's. */
    uint64_t at;
    uint64_t grant;                 /* Its number in the keyring. */
    uint64_t denials, oldest_grant; /* Since that became the oldest. */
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
    uint64_t first_sequence; /* Of a read's answer. All its parts are from one answer. */
};

struct commands {
    struct slots slots;
    uint32_t unused; /* Of the application's slots. */
    struct list completed;
    bool has_news;
};

/* Returns 0 or -ENOMEM. Transfers get as many slots again. */
int commands_init(struct commands *commands, uint32_t count, uint64_t seed);

/* Whether a rekey, or any other operation, can be of these bytes in that class. */
bool command_is_sound(uint32_t operation, uint64_t offset, const void *buffer, size_t size,
                      uint64_t service_class);

/* As the public functions. */
int command_submit(struct fv_rma_peer *peer, const struct fv_rma_command *given, uint64_t now_ns);
bool command_poll(struct commands *commands, struct fv_rma_completion *completion);

/* Queues a sound one, with a timeout. A slot must be free. */
struct rma_command *command_create(struct fv_rma_peer *peer, const struct fv_rma_command *order,
                                   uint64_t now_ns);

/* Ends all that a peer has under way. */
void command_cancel_all(struct fv_rma_peer *peer, int status);

/* For the core. */
void command_issue(struct rma_core *core, struct rma_slot *slot);
void command_take_answer(struct rma_core *core, const struct rma_packet *packet);
void command_expire(struct rma_core *core, struct rma_slot *slot);
