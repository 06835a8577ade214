/* The keys that a cluster keeps in etcd, under its prefix. See docs/services/cluster.md. */
#pragma once

/* The version of the manifest, and of what each daemon reports. */
#define CLUSTER_FORMAT_VERSION 1
/* The version of the slices. Raise it also if an unchanged intent would be sliced differently. */
#define SLICES_FORMAT_VERSION 2

#define KEYS_LIVE "live/"
#define KEY_MANIFEST KEYS_LIVE "intent"
#define KEYS_SENSITIVE KEYS_LIVE "sensitive/"
#define KEY_WAKE_ALL KEYS_LIVE "wake"
#define KEYS_WAKE "wake/"
#define KEY_SLICES "slices"
#define KEY_WRITER "writer"
#define KEYS_PIECES "pieces/"
#define KEYS_HOSTS "hosts/"
