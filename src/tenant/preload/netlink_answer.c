#include "tenant/preload/netlink_answer.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define FIRST_CAPACITY (4 * KIB)

/* Adds bytes and their padding to the present message. */
static void append(struct netlink_answer *answer, const void *bytes, size_t size)
{
    size_t end = answer->size + NLMSG_ALIGN(size);

    if (end > answer->capacity && !answer->lacks_memory) {
        size_t capacity = max_u64(2 * end, FIRST_CAPACITY);
        uint8_t *larger = realloc(answer->bytes, capacity);

        answer->lacks_memory = !larger;
        if (larger) {
            answer->bytes = larger;
            answer->capacity = capacity;
        }
    }
    if (answer->lacks_memory)
        return;
    memset(mempcpy(answer->bytes + answer->size, bytes, size), 0, NLMSG_ALIGN(size) - size);
    answer->size = end;
    ((struct nlmsghdr *)(answer->bytes + answer->message_start))->nlmsg_len =
        end - answer->message_start;
}

static void start_message(struct netlink_answer *answer, uint16_t type, uint16_t flags)
{
    struct nlmsghdr header = answer->request;

    header.nlmsg_type = type;
    header.nlmsg_flags = flags;
    answer->message_start = answer->size;
    append(answer, &header, sizeof(header));
}

void answer_start_message(struct netlink_answer *answer)
{
    start_message(answer, answer->request.nlmsg_type, answer_is_dump(answer) ? NLM_F_MULTI : 0);
}

void answer_put(struct netlink_answer *answer, uint16_t type, const void *value, size_t size)
{
    struct nlattr header = {.nla_len = sizeof(header) + size, .nla_type = type};

    append(answer, &header, sizeof(header));
    append(answer, value, size);
}

void answer_put_u8(struct netlink_answer *answer, uint16_t type, uint8_t value)
{
    answer_put(answer, type, &value, sizeof(value));
}

void answer_put_u32(struct netlink_answer *answer, uint16_t type, uint32_t value)
{
    answer_put(answer, type, &value, sizeof(value));
}

void answer_put_u64(struct netlink_answer *answer, uint16_t type, uint64_t value)
{
    answer_put(answer, type, &value, sizeof(value));
}

void answer_put_string(struct netlink_answer *answer, uint16_t type, const char *value)
{
    answer_put(answer, type, value, strlen(value) + 1);
}

size_t answer_start_nest(struct netlink_answer *answer, uint16_t type)
{
    size_t start = answer->size;

    answer_put(answer, type, "", 0);
    return start;
}

void answer_end_nest(struct netlink_answer *answer, size_t start)
{
    if (!answer->lacks_memory)
        ((struct nlattr *)(answer->bytes + start))->nla_len = answer->size - start;
}

void answer_finish(struct netlink_answer *answer, int error)
{
    if (error)
        answer->size = 0;
    if (!error && answer_is_dump(answer)) {
        start_message(answer, NLMSG_DONE, NLM_F_MULTI);
        append(answer, &error, sizeof(error));
    } else if (error || (answer->request.nlmsg_flags & NLM_F_ACK)) {
        start_message(answer, NLMSG_ERROR, NLM_F_CAPPED);
        append(answer, &(struct nlmsgerr){error, answer->request}, sizeof(struct nlmsgerr));
    }
}
