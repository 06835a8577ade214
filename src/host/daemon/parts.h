/* The parts of a running daemon, which its server and its sessions use. Each part has its own lock.
 */
#pragma once

#include "host/cluster/networks.h"

struct daemon {
    struct registry *registry;
    struct policy *policy;
    struct networks *networks;
};
