/*
 * A client of etcd's JSON gateway, with TLS, login, and failover among the members. Calls block. A
 * `struct etcd` has no lock, so only one thread at a time may use it.
 */
#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/log.h"

/* Every string but `members` may be empty. The strings must outlive the client. */
struct etcd_options {
    const char *members; /* URLs, separated by commas. */
    const char *authority_path, *certificate_path, *key_path;
    const char *credentials_path; /* One line, USER:PASSWORD. The file is read at each login. */
    /*
     * Once this flag is set, a watch is aborted, and so is any other call that has run for a
     * second.
     */
    const atomic_bool *is_stopping;
};

struct etcd;

/* Does not connect yet. Returns NULL, with the cause, on an error. */
struct etcd *etcd_open(const struct etcd_options *options, struct reason *reason);
void etcd_close(struct etcd *etcd);

/*
 * Posts `request` to a method such as "kv/range", trying each member in turn, and releases
 * `request`. Returns the response, or NULL with the cause. A request may take effect twice, and may
 * take effect even though the call fails.
 */
json_t *etcd_call(struct etcd *etcd, const char *method, json_t *request, struct reason *reason);

struct etcd_watch {
    json_t *range;
    uint64_t revision;
    bool has_changed; /* The range's keys may have changed since `revision`. */
};

/*
 * Watches ranges of keys, each on a connection of its own, and releases the ranges. Returns true as
 * soon as any `has_changed` is set, and false after a timeout or a failure.
 */
bool etcd_await_change(struct etcd *etcd, struct etcd_watch *watches, size_t count);
