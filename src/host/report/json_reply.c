#include "host/report/json_reply.h"

#include <errno.h>
#include <stdlib.h>

#include "ipc/document.h"

int json_reply_attach(const struct command *command, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    int fd = text ? document_pack(text, strlen(text), &command->reply->reason) : -ENOMEM;

    free(text);
    json_decref(value);
    if (fd < 0)
        return fd;
    command->sent->fds[command->sent->count++] = fd;
    return 0;
}
