/*
 * The transport operations of QPs that can reach only other QPs of this host. Only the engine's
 * thread calls the operations.
 */
#pragma once

#include "host/nic/verbs/transport_ops.h"

extern const struct transport_ops local_transport_rc, local_transport_uc, local_transport_ud;
