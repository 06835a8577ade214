/*
 * Finds a client's PID namespace. Any namespace other than the daemon's is a container. Each
 * session's thread calls these functions, which need no lock.
 *
 * An unprivileged daemon cannot open another user's /proc/PID/ns/pid, so the client passes that
 * file with its greeting. The daemon also asks the kernel, and counts a client as being in the
 * daemon's namespace only if neither source says otherwise.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What the kernel says of the namespace of a socket's peer. */
enum peer_namespace {
    PEER_NAMESPACE_OWN,
    PEER_NAMESPACE_OTHER,
    PEER_NAMESPACE_UNKNOWN, /* The kernel has no pidfds, or a seccomp filter refuses them. */
};

struct container {
    uint64_t id;  /* Zero for the daemon's namespace. Unique while the namespace file stays open. */
    bool is_host; /* The namespace is the kernel's initial PID namespace. */
    bool is_rootless; /* A user namespace limits the uids that its processes can take. */
};

/*
 * `pid` comes from SO_PEERCRED. Returns an enum peer_namespace, or a negative errno if the daemon
 * is short of descriptors or memory.
 */
int container_peer_namespace(int socket, pid_t pid);

/* The pid that a process has in its own namespace, or zero if that is unknown. */
pid_t container_inner_pid(pid_t pid);

/* Whether a descriptor from a client is a PID namespace. */
bool container_is_namespace(int fd);

/*
 * `fd` is the namespace file that the client passed. A client that passed no such file (-1) is
 * alone in a container of its own.
 */
struct container container_identify(int fd, enum peer_namespace peer_namespace);
