/*
 * Answers Allocate with what a container needs: the mounts and variables that a CDI file would
 * give, and the device files of real NICs. Every container gets the same.
 */
#pragma once

#include "abi/terms.h"
#include "tools/kubernetes/agent.h"
#include "tools/kubernetes/grpc_server.h"

/* The kubelet does not say which pod asks, so `terms` are those that every account has. */
void allocation_reply(struct server_call *call, size_t container_count,
                      const struct agent_settings *settings, const struct terms *terms);
