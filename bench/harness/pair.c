#include "bench/harness/pair.h"

#include <dirent.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

int pair_pick_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int port;

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) ||
        getsockname(fd, (struct sockaddr *)&address, &size)) {
        port = -errno;
        log_line("cannot get a TCP port on " PAIR_ADDRESS ": %s", strerror(errno));
    } else {
        port = ntohs(address.sin_port);
    }
    if (fd >= 0)
        close(fd);
    return port;
}

static bool holds_socket(pid_t pid, ino_t inode)
{
    char path[32];
    bool found = false;

    snprintf(path, sizeof(path), "/proc/%d/fd", pid);

    DIR *descriptors = opendir(path);
    if (!descriptors)
        return false;
    for (struct dirent *entry; !found && (entry = readdir(descriptors));) {
        struct stat status;

        found = fstatat(dirfd(descriptors), entry->d_name, &status, 0) == 0 &&
                S_ISSOCK(status.st_mode) && status.st_ino == inode;
    }
    closedir(descriptors);
    return found;
}

struct listening_socket {
    pid_t pid;
    int port;
};

/*
 * Looks in /proc, because these servers accept only one connection and a trial connection would use
 * it up. The socket must belong to the server: if another process has taken the port, the client
 * must not connect to it.
 */
static bool is_listening(void *context)
{
    const struct listening_socket *listener = context;
    FILE *sockets = fopen("/proc/net/tcp", "re");
    char line[256], port[5], state[3], inode[21];
    bool found = false;

    if (!sockets)
        return false;
    while (!found && fgets(line, sizeof(line), sockets)) {
        found = sscanf(line, "%*s %*8s:%4s %*s %2s %*s %*s %*s %*s %*s %20s", port, state, inode) ==
                    3 &&
                strtol(port, NULL, 16) == listener->port && strtol(state, NULL, 16) == TCP_LISTEN &&
                holds_socket(listener->pid, strtoull(inode, NULL, 10));
    }
    fclose(sockets);
    return found;
}

static int start_end(struct pair *pair, enum pair_end end, const char *program,
                     const struct command_line *command)
{
    char name[sizeof(pair->ends[end].name)];

    snprintf(name, sizeof(name), "the %s %s", program, end == PAIR_SERVER ? "server" : "client");
    return child_start(&pair->ends[end], name, command);
}

int pair_start(struct pair *pair, const char *program, int port,
               const struct command_line commands[PAIR_ENDS])
{
    struct child *server = &pair->ends[PAIR_SERVER];
    int error = start_end(pair, PAIR_SERVER, program, &commands[PAIR_SERVER]);

    if (!error)
        error = child_await(server, is_listening, &(struct listening_socket){server->pid, port},
                            "listen");
    return error ? error : start_end(pair, PAIR_CLIENT, program, &commands[PAIR_CLIENT]);
}

/* When one end fails the other soon follows, and either may show the cause, so both are checked. */
int pair_check_running(struct pair *pair)
{
    int client_error = child_check_running(&pair->ends[PAIR_CLIENT]);
    int server_error = child_check_running(&pair->ends[PAIR_SERVER]);

    return client_error ? client_error : server_error;
}

int pair_finish(struct pair *pair)
{
    struct child *server = &pair->ends[PAIR_SERVER];
    int error = child_finish(&pair->ends[PAIR_CLIENT]);

    if (!error)
        return child_finish(server);
    if (error != -EINTR && child_has_ended(server))
        child_finish(server);
    return error;
}

void pair_stop(struct pair *pair)
{
    child_stop(&pair->ends[PAIR_CLIENT]);
    child_stop(&pair->ends[PAIR_SERVER]);
}

int pair_read_figures(struct pair *pair, const char *heading, double *figures, size_t count)
{
    struct child *client = &pair->ends[PAIR_CLIENT];
    struct child_output output = child_read_output(client);
    char *at = strstr(output.text, heading);
    size_t found = 0;

    for (at = at ? strchr(at, '\n') : NULL; at && found < count; found++) {
        char *end;

        figures[found] = strtod(at, &end);
        if (end == at)
            break;
        at = end + (*end == ',');
    }
    return found == count ? 0 : child_fail(client, "gave no figures under '%s'", heading);
}
