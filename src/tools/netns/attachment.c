#include "tools/netns/attachment.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/netns.h"
#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "tools/netns/relay_start.h"

/* A relay notices within two seconds that its namespace is no longer used. */
#define RELAY_EXIT_NS (3 * SECOND)
#define RETRY_NS (10 * MILLISECOND)

/* Sets the environment to the endpoint's account, if the caller is an operator. */
static int assume_endpoints_account(const char name[LIMIT_NAME_SIZE], struct reason *reason)
{
    struct request request = {.type = REQUEST_IP, .handle = IP_FIND_ACCOUNT};
    int socket = client_connect(reason);
    struct reply reply;

    if (socket < 0)
        return socket;
    memcpy(request.endpoint, name, LIMIT_NAME_SIZE);

    int error = client_ask(socket, &request, &reply, reason);
    close(socket);
    if (!error && *reply.ip.account)
        setenv(ACCOUNT_VARIABLE, reply.ip.account, 1);
    return error;
}

/* Returns a connection of the endpoint, or a negative errno. */
static int connect_as(const struct attachment *attachment, struct reason *reason)
{
    char name[LIMIT_NAME_SIZE] = "";
    struct reason cause;

    if (tenant_name_parse(attachment->endpoint, name, &cause))
        return reason_set(reason, -EINVAL, "the endpoint's name: %.300s", cause.text);
    unsetenv(ENDPOINT_VARIABLE);
    if (attachment->account)
        setenv(ACCOUNT_VARIABLE, attachment->account, 1);

    int error = assume_endpoints_account(name, reason);
    if (error)
        return error;
    setenv(ENDPOINT_VARIABLE, name, 1);
    return client_connect(reason);
}

/* Returns 0, -ENOENT if the endpoint is not attached, or -EEXIST if it is attached elsewhere. */
static int look_up(int socket, const char *netns_path, struct ip_settings *settings,
                   struct reason *reason)
{
    struct descriptors netns = {0};
    struct reply reply;
    int error = client_call(socket, &(struct request){.type = REQUEST_IP, .handle = IP_LOOK_UP},
                            NULL, &reply, &netns);

    if (error == -ENOENT)
        return reason_set(reason, error, "endpoint '%s' is not attached", client_endpoint());
    if (error)
        return client_explain(error, &reply, reason);
    *settings = reply.ip.settings;
    if (netns_path && !netns_is_at(netns.fds[0], netns_path))
        error = reason_set(reason, -EEXIST,
                           "endpoint '%s' is attached to another network namespace; see 'fairverbs "
                           "net detach'",
                           client_endpoint());
    descriptors_close(&netns);
    return error;
}

/* Looks the endpoint up until the result is no longer `result`, or a relay's exit is overdue. */
static int await_change(int socket, const char *netns_path, int result,
                        struct ip_settings *settings, struct reason *reason)
{
    uint64_t deadline_ns = clock_now_ns() + RELAY_EXIT_NS;
    int error;

    while ((error = look_up(socket, netns_path, settings, reason)) == result &&
           clock_now_ns() < deadline_ns)
        clock_sleep(RETRY_NS);
    return error;
}

static int start_relay(const struct attachment *attachment, struct reason *reason)
{
    struct tenant_spec spec = {0};

    if (!tenant_spec_is_exported() &&
        (tenant_spec_set_name(&spec, attachment->endpoint, reason) || tenant_spec_export(&spec)))
        return reason_set(reason, -ENOMEM, "out of memory");
    return relay_start(
        &(struct relay_target){attachment->netns_path, .interface = attachment->interface}, reason);
}

int attachment_add(const struct attachment *attachment, struct ip_settings *settings,
                   struct reason *reason)
{
    if (access(attachment->netns_path, R_OK))
        return reason_set(reason, -errno, "cannot open %.250s: %s", attachment->netns_path,
                          strerror(errno));

    int socket = connect_as(attachment, reason);
    if (socket < 0)
        return socket;

    int error = await_change(socket, attachment->netns_path, -EEXIST, settings, reason);
    if (error == -ENOENT && !(error = start_relay(attachment, reason)))
        error = look_up(socket, attachment->netns_path, settings, reason);
    close(socket);
    return error;
}

int attachment_check(const struct attachment *attachment, struct reason *reason)
{
    int socket = connect_as(attachment, reason);

    if (socket < 0)
        return socket;

    int error = look_up(socket, attachment->netns_path, &(struct ip_settings){0}, reason);
    close(socket);
    return error == -EEXIST ? -ENOENT : error;
}

static int detach(int socket, const char *netns_path, struct reason *reason)
{
    struct ip_settings settings;
    struct reply reply;
    int error = look_up(socket, netns_path, &settings, reason);

    if (error)
        return error == -EEXIST ? -ENOENT : error;
    error = client_ask(socket, &(struct request){.type = REQUEST_IP, .handle = IP_DETACH}, &reply,
                       reason);
    if (!error && !(error = await_change(socket, netns_path, 0, &settings, reason)))
        return reason_set(reason, -ETIMEDOUT,
                          "the relay of endpoint '%s' does not exit; see if it is stopped",
                          client_endpoint());
    return error == -ENOENT || error == -EEXIST ? 0 : error;
}

int attachment_remove(const struct attachment *attachment, struct reason *reason)
{
    int socket = connect_as(attachment, reason);

    if (socket < 0)
        return socket;

    int error = detach(socket, attachment->netns_path, reason);
    close(socket);
    return error;
}
