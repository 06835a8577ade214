/*
 * Attaches an existing network namespace to an endpoint, for `fairverbs net attach` and for the CNI
 * plugin. The functions change this process's environment. Each returns 0, or a negative errno with
 * the cause.
 */
#pragma once

#include "abi/ip_interface.h"
#include "base/log.h"

struct attachment {
    const char *endpoint;
    /* The endpoint must belong to this account. With NULL, an operator acts for any account. */
    const char *account;
    const char *netns_path;
    const char *interface;
};

/* Succeeds too if the endpoint is attached to that namespace already. */
int attachment_add(const struct attachment *attachment, struct ip_settings *settings,
                   struct reason *reason);

/* Gives -ENOENT unless the endpoint is attached to that namespace. */
int attachment_check(const struct attachment *attachment, struct reason *reason);

/*
 * Returns once the interface is gone. Gives -ENOENT if the endpoint is not attached, or is attached
 * to another namespace than `netns_path`, which may be NULL.
 */
int attachment_remove(const struct attachment *attachment, struct reason *reason);
