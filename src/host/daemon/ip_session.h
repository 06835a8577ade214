/*
 * A session's requests about the IP interfaces of virtual networks: a relay opens an interface, and
 * other programs of the endpoint get the interface's network namespace. The session's thread calls
 * these functions, which take the NIC's `ip_lock`. An interface is charged to no quota, because the
 * intent bounds their number.
 */
#pragma once

#include "abi/datapath.h"
#include "host/nic/control/command.h"
#include "host/nic/ip/interface.h"
#include "host/nic/ip/kernel_meter.h"
#include "host/policy/registry.h"

/* An IP interface, with what only session threads use. */
struct ip_attachment {
    struct ip_interface interface;
    struct segment *segment;
    int wake_fd;
    /* The client has shown that it controls this network namespace. */
    int netns_fd;
    const struct tenant *tenant;
    uint64_t id;         /* Random, and never zero. */
    uint32_t members;    /* The open connections that have entered the namespace. */
    bool has_new_member; /* Since the last IP_RELEASE. */

    /* For the kernel's datapath, under the NIC's `ip_lock`. */
    struct datapath_tap tap;
    uint32_t setups;            /* How often the relay has configured its tap device. */
    uint32_t planned_mtu_bytes; /* As of the last of those setups. */
    uint64_t
        setup_due_ns; /* If not zero, a configuration that waits for its turn counts from then. */
    struct kernel_meter meter;
    struct {
        uint64_t sent_bytes, sent_packets, granted_bps;
    } report; /* The helper's current report and its answer, on their way to and from the engine. */
};

/* Zeroed memory is a session that has made no such request. */
struct ip_session {
    struct ip_attachment *attachment; /* Set if the client is a relay. */
    uint64_t entered_id;              /* The attachment that counts this session as a member. */
};

/* Who makes a request. */
struct ip_client {
    struct nic *nic;
    struct registry *registry;
    const struct caller *caller;
    const struct vport *vport;
    struct tenant *tenant; /* NULL if the connection has joined no tenant. */
};

/* Executes a REQUEST_IP. Returns 0, or a negative errno with the cause in the reply. */
int ip_session_execute(struct ip_session *session, const struct ip_client *client,
                       const struct command *command);
void ip_session_close(struct ip_session *session, const struct ip_client *client);
