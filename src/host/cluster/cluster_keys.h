/* The keys that a cluster keeps in etcd, under its prefix. See docs/services/cluster.md. */
#pragma once

#define CLUSTER_FORMAT_VERSION 1

#define KEYS_WATCHED "live/"
#define KEY_MANIFEST KEYS_WATCHED "intent"
#define KEYS_SENSITIVE KEYS_WATCHED "sensitive/"
#define KEYS_PIECES "pieces/"
#define KEYS_HOSTS "hosts/"
