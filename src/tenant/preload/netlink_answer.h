/*
 * Builds the netlink messages that answer one request. The preload links only libc, so libmnl is
 * not available here. An answer belongs to one thread.
 */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct netlink_answer {
    struct nlmsghdr request; /* Its `nlmsg_pid` is the port id of the asking socket. */
    uint8_t *bytes;          /* The messages, back to back. The owner frees them. */
    size_t size, capacity;
    size_t message_start;
    bool lacks_memory; /* Once this is set, further calls add nothing. */
};

static inline bool answer_is_dump(const struct netlink_answer *answer)
{
    return answer->request.nlmsg_flags & NLM_F_DUMP;
}

/* Starts a message of the request's type. The attributes that follow go into that message. */
void answer_start_message(struct netlink_answer *answer);

void answer_put(struct netlink_answer *answer, uint16_t type, const void *value, size_t size);
void answer_put_u8(struct netlink_answer *answer, uint16_t type, uint8_t value);
void answer_put_u32(struct netlink_answer *answer, uint16_t type, uint32_t value);
void answer_put_u64(struct netlink_answer *answer, uint16_t type, uint64_t value);
void answer_put_string(struct netlink_answer *answer, uint16_t type, const char *value);

/* The first function returns what the second takes. */
size_t answer_start_nest(struct netlink_answer *answer, uint16_t type);
void answer_end_nest(struct netlink_answer *answer, size_t start);

/*
 * Ends the answer as the kernel would. With a negative errno, the error replaces every message.
 * Otherwise a dump gets NLMSG_DONE, and any other request an acknowledgement if it asked for one.
 */
void answer_finish(struct netlink_answer *answer, int error);
