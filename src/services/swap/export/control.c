#include "services/swap/export/control.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_text.h"

#define REPLY_TIMEOUT_S 30
#define MAX_STATUS_BYTES MIB
/* The flags of a listening socket in /proc/net/unix. */
#define LISTENING_FLAGS " 00010000 "

struct sockaddr_un control_address(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%.*s" CONTROL_SUFFIX,
             (int)MAX_SOCKET_PATH, path);
    return address;
}

static void set_timeouts(int fd, int seconds)
{
    struct timeval time = {.tv_sec = seconds};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof(time));
}

/* Any user can listen on a socket that looks like an export's, so the reply's size is bounded. */
static json_t *receive_status(int fd)
{
    char *text = malloc(MAX_STATUS_BYTES);
    ssize_t size = text ? recv(fd, text, MAX_STATUS_BYTES, MSG_WAITALL) : -1;
    json_t *status =
        size < 0 ? NULL : json_text_parse(text, size, JSON_TEXT_ANY_COUNT, &(struct reason){0});

    free(text);
    return status;
}

json_t *control_send(const char *path, struct control_request *request, struct reason *reason)
{
    struct sockaddr_un address = control_address(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    json_t *status = NULL;

    snprintf(request->version, sizeof(request->version), "%s", CONTROL_VERSION);
    set_timeouts(fd, REPLY_TIMEOUT_S);
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
        reason_set(reason, 0, "cannot reach an export at '%s': %s", path, strerror(errno));
    else if (send(fd, request, sizeof(*request), MSG_NOSIGNAL) != sizeof(*request) ||
             !(status = receive_status(fd)))
        reason_set(reason, 0, "the export at '%s' does not answer; is it of another release?",
                   path);
    else
        json_object_set_new(status, "socket", json_string(path));
    close(fd);
    return status;
}

json_t *control_find_all(void)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    json_t *all = json_array();
    char line[400];

    while (sockets && fgets(line, sizeof(line), sockets)) {
        char *path = strchr(line, '/'), *suffix = path ? strstr(path, CONTROL_SUFFIX "\n") : NULL;
        struct control_request request = {0};

        if (!suffix || !strstr(line, LISTENING_FLAGS))
            continue;
        *suffix = '\0';

        json_t *status = control_send(path, &request, &(struct reason){0});
        if (status)
            json_array_append_new(all, status);
    }
    if (sockets)
        fclose(sockets);
    return all;
}

bool control_is_valid(const struct control_request *request)
{
    const struct nbd_attachment *attachment = &request->attachment;

    return strncmp(request->version, CONTROL_VERSION, sizeof(request->version)) == 0 &&
           (!request->has_app_table || app_table_is_valid(&request->app_table)) &&
           (!request->has_tuning || tuning_is_valid(&request->tuning)) &&
           attachment->queues <= SWAP_CORES &&
           memchr(attachment->name, '\0', sizeof(attachment->name)) &&
           memchr(attachment->device, '\0', sizeof(attachment->device));
}

void control_serve(int listener, json_t *(*handle_request)(const struct control_request *request))
{
    static struct control_request request;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return;
    set_timeouts(fd, 1);
    if (recv(fd, &request, sizeof(request), MSG_WAITALL) == sizeof(request) &&
        control_is_valid(&request)) {
        json_t *status = handle_request(&request);
        char *text = json_dumps(status, JSON_COMPACT);

        if (text)
            send(fd, text, strlen(text), MSG_NOSIGNAL);
        free(text);
        json_decref(status);
    }
    close(fd);
}
