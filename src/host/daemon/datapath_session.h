/*
 * The requests of the privileged helper that programs the kernel's datapath, and the request with
 * which a relay waits for that helper. abi/datapath.h describes them. The session's thread calls
 * these functions, which take the NIC's `ip_lock`.
 */
#pragma once

#include "host/cluster/networks.h"
#include "host/daemon/ip_session.h"

/* Zeroed memory is a session that has made no such request. */
struct datapath_session {
    /*
     * The MAC address of each running switch, by its host's address, as of the last report. NULL
     * unless the session is the helper's.
     */
    json_t *switches;
    uint32_t endpoint_count; /* Those with a tap device, as of the last report. */
};

/*
 * Executes a REQUEST_DATAPATH. `attachment` is NULL unless the session is a relay's. Returns 0, or
 * a negative errno with the cause in the reply.
 */
int datapath_session_execute(struct datapath_session *session, struct networks *networks,
                             const struct caller *caller, struct ip_attachment *attachment,
                             const struct command *command);
void datapath_session_close(struct datapath_session *session, struct networks *networks);
