/* A mock daemon that answers each client's greeting with a later protocol version, and hangs up. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ipc/client.h"

#define LIFETIME_SECONDS 120

int main(void)
{
    struct folder folder;
    struct reason reason;

    if (!getenv(FOLDER_VARIABLE))
        errx(EXIT_FAILURE, "set " FOLDER_VARIABLE " to a folder for this mock");
    if (folder_open(&folder, FOLDER_CREATE, &reason))
        errx(EXIT_FAILURE, "%s", reason.text);

    struct sockaddr_un address = folder_socket_address(&folder);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1))
        err(EXIT_FAILURE, "cannot listen");
    dprintf(STDOUT_FILENO, "ready\n");
    alarm(LIFETIME_SECONDS);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        struct greeting greeting;

        if (message_receive(client, &greeting, sizeof(greeting), NULL) == 0) {
            greeting.version++;
            message_send(client, &greeting, sizeof(greeting), NULL);
        }
    }
    err(EXIT_FAILURE, "cannot accept");
}
