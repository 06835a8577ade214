/* CQEs, completion events and asynchronous events. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "card.h"

#define PIPE_BYTES 65536
#define INDEX_BITS 24
#define INDEX_MASK ((1U << INDEX_BITS) - 1)
#define SEQUENCE_SHIFT 28
#define SEQUENCE_MASK 3

/* Both words are big-endian. */
struct cq_doorbell_record {
    __be32 consumed, arming;
};

int event_pipe_open(struct event_pipe *events)
{
    struct stat status;
    char path[32];
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) || fstat(ends[0], &status) || fcntl(ends[1], F_SETFL, O_NONBLOCK))
        err(EXIT_FAILURE, "pipe");
    snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
    events->read_fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    events->write_fd = ends[1];
    events->inode = status.st_ino;
    return ends[0];
}

void event_pipe_close(struct event_pipe *events)
{
    close(events->read_fd);
    close(events->write_fd);
}

static bool put_event(const struct event_pipe *events, const void *event, size_t size)
{
    return write(events->write_fd, event, size) > 0;
}

/* Both kinds of event start with the object's user handle. */
uint32_t event_pipe_withdraw(const struct event_pipe *events, uint64_t user_handle,
                             size_t event_size)
{
    static uint8_t unread[PIPE_BYTES];
    ssize_t size = read(events->read_fd, unread, sizeof(unread));
    uint32_t count = 0;

    for (ssize_t at = 0; at < size; at += (ssize_t)event_size) {
        if (memcmp(unread + at, &user_handle, sizeof(user_handle)) == 0)
            count++;
        else
            put_event(events, unread + at, event_size);
    }
    return count;
}

void event_raise_async(struct object *object, enum ibv_event_type type)
{
    struct ib_uverbs_async_event_desc event = {.element = object->user_handle, .event_type = type};

    object->async_events += put_event(&object->context->async_events, &event, sizeof(event));
}

static struct cq_doorbell_record read_record(const struct card_cq *cq)
{
    struct cq_doorbell_record record = {0, UINT32_MAX};

    memory_read(cq->base.context->pid, cq->doorbell_record, &record, sizeof(record));
    return record;
}

static bool is_after(uint32_t index, uint32_t other)
{
    uint32_t distance = (index - other) & INDEX_MASK;

    return distance && distance < INDEX_MASK / 2;
}

/*
 * An arming names the first CQE that the program has not polled, and counts the events that the
 * program has read. So each arming gives one event. A ConnectX also remembers the last CQE that it
 * has reported, so the event comes at once only for an unpolled CQE that followed the last event.
 */
void cq_check_arming(struct card_cq *cq)
{
    if (!cq->channel)
        return;

    uint32_t arming = be32toh(read_record(cq).arming);
    uint32_t produced = arming & MLX5_CQ_DB_REQ_NOT_SOL ? cq->produced_solicited : cq->produced;

    if (arming >> SEQUENCE_SHIFT != (cq->events & SEQUENCE_MASK) || !is_after(produced, arming) ||
        !is_after(produced, cq->notified))
        return;
    cq->notified = cq->produced;
    cq->events += put_event(cq->channel, &cq->base.user_handle, sizeof(cq->base.user_handle));
}

bool cq_push(struct card_cq *cq, struct mlx5_cqe64 cqe, bool is_solicited)
{
    uint8_t opcode = mlx5dv_get_cqe_opcode(&cqe);
    bool is_error = opcode == MLX5_CQE_REQ_ERR || opcode == MLX5_CQE_RESP_ERR;
    struct mlx5_err_cqe error;

    if (!cq->has_overrun &&
        ((cq->produced - be32toh(read_record(cq).consumed)) & INDEX_MASK) >= cq->size) {
        cq->has_overrun = true;
        event_raise_async(&cq->base, IBV_EVENT_CQ_ERR);
    }
    if (cq->has_overrun)
        return false;
    /* The ownership bit flips with each lap, and is in the CQE's last byte. */
    cqe.op_own |= (cq->produced & cq->size) != 0;
    memory_write(cq->base.context->pid,
                 cq->buffer + (cq->produced++ & (cq->size - 1)) * sizeof(cqe), &cqe, sizeof(cqe));
    if (is_solicited || is_error)
        cq->produced_solicited = cq->produced;
    memcpy(&error, &cqe, sizeof(error));
    if (!is_error || !card_settings.flushes_silently ||
        error.syndrome != MLX5_CQE_SYNDROME_WR_FLUSH_ERR)
        cq_check_arming(cq);
    return true;
}
