/* A connection to etcd's JSON gateway, at whichever member answers. For one thread at a time. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/log.h"

/* All but the first may be empty. They must outlive the connection. */
struct etcd_options {
    const char *members; /* URLs, with commas between. */
    const char *authority_path, *certificate_path, *key_path;
    const char *credentials_path;   /* One line, USER:PASSWORD. It is read at each login. */
    const atomic_bool *is_stopping; /* Once it is set, a watch ends and a call has a second. */
};

struct etcd;

/* NULL with the cause. It does not connect yet. */
struct etcd *etcd_open(const struct etcd_options *options, struct reason *reason);
void etcd_close(struct etcd *etcd);

/*
 * Takes the reference to `request`, and posts it to a method such as "kv/range". Returns the
 * answer, or NULL with the cause. A request may take effect twice, or though the call fails.
 */
json_t *etcd_call(struct etcd *etcd, const char *method, json_t *request, struct reason *reason);

/*
 * Takes the reference to `range`. Returns true as soon as it may have changed since that revision,
 * and false after some seconds or a failure.
 */
bool etcd_await_change(struct etcd *etcd, json_t *range, uint64_t revision);
