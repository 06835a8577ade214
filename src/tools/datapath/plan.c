#include "tools/datapath/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/datapath.h"
#include "base/os/netns.h"
#include "ipc/client.h"
#include "tools/common/daemon_json.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:/_-"
#define MAX_DEPTH 12

int plan_connect(int wake_fd, struct reason *reason)
{
    struct reply reply;
    int socket = client_connect(reason);

    if (socket < 0)
        return socket;

    int error = client_call(socket, &(struct request){REQUEST_DATAPATH, .handle = DATAPATH_OPEN},
                            &(struct descriptors){{wake_fd}, 1}, &reply, NULL);
    if (!error)
        return socket;
    close(socket);
    return client_explain(error, &reply, reason);
}

static bool is_word(const char *text)
{
    return *text && !text[strspn(text, WORD_CHARACTERS)];
}

/* The daemon has no privileges, so it must not be able to add commands to the helper's scripts. */
static bool has_only_words(json_t *value, int depth) // NOLINT(misc-no-recursion)
{
    const char *key;
    json_t *child;
    size_t i;

    if (depth > MAX_DEPTH)
        return false;
    json_object_foreach (value, key, child) {
        if (!is_word(key) || !has_only_words(child, depth + 1))
            return false;
    }
    json_array_foreach (value, i, child) {
        if (!has_only_words(child, depth + 1))
            return false;
    }
    return !json_is_string(value) || is_word(json_string_value(value));
}

json_t *plan_exchange(int socket, json_t *report, struct reason *reason)
{
    struct request request = {REQUEST_DATAPATH, .handle = DATAPATH_REPORT};
    char *text = json_dumps(report, JSON_COMPACT);
    json_t *answer =
        text ? daemon_json_call_on(socket, &request, text, strlen(text), reason) : NULL;

    if (!text)
        reason_set(reason, 0, "out of memory");
    free(text);
    json_decref(report);
    if (has_only_words(answer, 0))
        return answer;
    json_decref(answer);
    reason_set(reason, 0, "the daemon's plan has a text that is neither a name nor an address");
    return NULL;
}

int plan_open_netns(int socket, const char *id, struct reason *reason)
{
    struct request request = {REQUEST_DATAPATH, .handle = DATAPATH_NETNS};
    struct descriptors received = {0};
    struct reply reply;

    snprintf(request.endpoint, sizeof(request.endpoint), "%s", id);

    int error = client_call(socket, &request, NULL, &reply, &received);
    if (error)
        return client_explain(error, &reply, reason);
    if (received.count == 1 && netns_is_namespace(received.fds[0]) &&
        !netns_is_at(received.fds[0], NETNS_OWN_PATH))
        return received.fds[0];
    descriptors_close(&received);
    return reason_set(reason, -EINVAL, "its network namespace is the host's own, or is none");
}
