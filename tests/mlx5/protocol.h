/* The messages between a program's uverbs.so and the emulated card. Each context has a connection.
 */
#pragma once

#include <stdint.h>

#define CARD_VARIABLE "MLX5_CARD_SOCKET"
#define CARD_MESSAGE_BYTES 512

struct card_request {
    uint64_t channel_inode; /* For creating a CQ: the inode of its channel's pipe, or zero. */
    uint8_t command[CARD_MESSAGE_BYTES]; /* As libibverbs wrote it, with its header. */
};

/*
 * The reply to GET_CONTEXT passes the pipe of asynchronous events and the memfd of the doorbell
 * pages. The reply to CREATE_COMP_CHANNEL passes the channel's pipe.
 */
struct card_reply {
    int64_t error;
    uint8_t response[CARD_MESSAGE_BYTES];
};
