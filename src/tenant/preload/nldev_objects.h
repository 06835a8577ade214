/* The answers to `rdma resource`, which nldev.c calls for. */
#pragma once

#include "abi/protocol.h"
#include "tenant/preload/netlink_answer.h"

/* A request about one software device. */
struct nldev_query {
    struct netlink_answer *answer;
    int daemon;      /* A connection. */
    uint32_t device; /* The daemon's index. */
    uint32_t port;   /* Zero if the request names none. */
    struct device_description description;
};

/* Starts a message with the device's index and name. */
void nldev_start_message(const struct nldev_query *query);

/* Each returns 0 or a negative errno, which is -EOPNOTSUPP if `command` is not a listing. */
int nldev_count_objects(const struct nldev_query *query);
int nldev_list_objects(const struct nldev_query *query, uint32_t command);
