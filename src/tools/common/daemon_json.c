#include "tools/common/daemon_json.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json_text.h"
#include "ipc/client.h"
#include "ipc/document.h"

/* The answer to a change may describe two intents, each at more length than its source. */
#define MAX_ANSWER_BYTES (8 * DOCUMENT_MAX_BYTES)

static json_t *read_answer(int fd, struct reason *reason)
{
    size_t size;
    struct reason cause;
    char *text = document_unpack(fd, MAX_ANSWER_BYTES, &size, reason);
    json_t *answer = text ? json_text_parse(text, size, JSON_TEXT_ANY_COUNT, &cause) : NULL;

    if (text && !answer)
        reason_set(reason, 0, "cannot read the daemon's answer: %.300s", cause.text);
    free(text);
    return answer;
}

json_t *daemon_json_call_on(int socket, const struct request *request, const char *text,
                            size_t size, struct reason *reason)
{
    struct descriptors sent = {0}, received = {0};
    struct reply reply;

    if (text && (sent.fds[sent.count++] = document_pack(text, size, reason)) < 0)
        return NULL;

    int error = client_call(socket, request, &sent, &reply, &received);
    if (error)
        client_explain(error, &reply, reason);

    json_t *answer = error ? NULL : read_answer(received.count ? received.fds[0] : -1, reason);
    descriptors_close(&sent);
    descriptors_close(&received);
    return answer;
}

json_t *daemon_json_call(const struct request *request, const char *text, size_t size,
                         struct reason *reason)
{
    int socket = client_connect(reason);

    if (socket < 0)
        return NULL;

    json_t *answer = daemon_json_call_on(socket, request, text, size, reason);
    close(socket);
    return answer;
}
