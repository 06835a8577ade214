/* Builds the answer to `fairverbs status --cluster` from the daemons' reports in etcd. */
#pragma once

#include "host/etcd/etcd.h"

/* `hosts` is the intent's object of that name. Returns NULL, with the cause, on an error. */
json_t *cluster_status_read(const char *prefix, struct etcd *etcd, json_t *hosts,
                            struct reason *reason);
