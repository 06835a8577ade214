#include "tools/run/job_start.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/cm_protocol.h"
#include "ipc/client.h"
#include "params/process_variables.h"

/* For each answer. The first answer that is late ends the exchange. */
#define PATIENCE_MS 700

static void drop_variable(const char *name, const struct reason *cause)
{
    log_line("warning: ignoring %s: %s", name, cause->text);
    unsetenv(name);
    printf("unset %s\n", name);
}

/* Returns the socket, or a negative errno. */
static int connect_without_strays(struct reason *reason)
{
    static const char *const names[] = {ACCOUNT_VARIABLE, ENDPOINT_VARIABLE};
    char *values[ARRAY_SIZE(names)];

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = getenv(names[i]);

        values[i] = value ? strdup(value) : NULL;
        unsetenv(names[i]);
    }

    /* Add the variables one by one, to learn which of them the daemon refuses. */
    int socket = client_connect_within(PATIENCE_MS, reason);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (!values[i])
            continue;
        setenv(names[i], values[i], 1);
        free(values[i]);

        int next = socket < 0 ? socket : client_connect_within(PATIENCE_MS, reason);
        if (next >= 0 || next == -ETIMEDOUT) {
            if (socket >= 0)
                close(socket);
            socket = next;
        } else if (socket >= 0) {
            drop_variable(names[i], reason);
        }
    }
    return socket;
}

static bool lacks_device(int socket, const char *name)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE};
    struct reply reply;

    for (; client_call(socket, &request, NULL, &reply, NULL) == 0; request.handle++) {
        if (strcmp(reply.device.name, name) == 0)
            return false;
    }
    return reply.error == -ENODEV;
}

void job_start_prepare(struct terms *account)
{
    struct process_variables ignored;
    struct reason reason;
    const char *name;

    while ((name = process_variables_read(&ignored, &reason)))
        drop_variable(name, &reason);

    int socket = connect_without_strays(&reason);
    if (socket < 0 || client_read_terms(socket, account, &reason))
        log_line("warning: %s", reason.text);
    else if ((name = getenv(CM_DEVICE_VARIABLE)) && *name && lacks_device(socket, name))
        drop_variable(CM_DEVICE_VARIABLE, &(struct reason){"the daemon has no such device"});
    if (socket >= 0)
        close(socket);
}
