/*
 * The device plugin, in which each unit of bandwidth is a device. The kubelet finds the plugin's
 * socket in its folder plugins_registry, and so registers the plugin again after either restarts.
 */
#pragma once

#include "tools/kubernetes/grpc_server.h"
#include "tools/kubernetes/shares.h"

#define PLUGIN_MAX_WATCHERS 4

struct plugin {
    struct shares shares;
    uint32_t unit_count; /* As advertised. */
    /* The latest calls of ListAndWatch. An older call is from a kubelet that has gone. */
    struct server_call *watchers[PLUGIN_MAX_WATCHERS];
    size_t next_watcher;
};

/* The context of these methods is a struct plugin. */
extern const struct server_method plugin_methods[];

/* Tells the kubelet if the daemon's capacity now makes another number of units. */
void plugin_advertise(struct plugin *plugin);

/* Ends the open calls. The pods stay bound. */
void plugin_stop(struct plugin *plugin);
