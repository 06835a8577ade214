#include "host/nic/control/command.h"

#include <errno.h>
#include <fcntl.h>

struct verb_call {
    const struct command *command;
    int (*verb)(const struct command *command);
    int error;
};

static void run_verb_call(void *argument)
{
    struct verb_call *call = argument;

    call->error = call->verb(call->command);
}

int command_run_on_engine(const struct command *command, int (*verb)(const struct command *command))
{
    struct verb_call call = {.command = command, .verb = verb};

    engine_call(command->context->engine, run_verb_call, &call);
    return call.error;
}

int command_reserve_handle(const struct command *command, struct table *table, const char *plural)
{
    if (table_find_free(table, &command->reply->handle))
        return reason_set(&command->reply->reason, -ENOMEM,
                          "all %u %s of this context are in use; destroy some, or open another",
                          table->capacity, plural);
    return 0;
}

void *command_locate_queue(const struct command *command, struct location location, uint64_t size,
                           struct segment **segment)
{
    *segment = table_get(&command->context->segments, location.segment);
    if (!*segment || location.offset % CACHE_LINE ||
        !range_fits(location.offset, size, (*segment)->size))
        return NULL;
    return (*segment)->base + location.offset;
}

int command_pass_copy(const struct command *command, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return -errno;
    command->sent->fds[command->sent->count++] = copy;
    return 0;
}
