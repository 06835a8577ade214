/*
 * The query verbs of a software device, which describes itself as a RoCEv2 adapter with one port.
 * Any thread may call them. The two that query the device ask the daemon, under process_lock(). The
 * rest take no lock.
 */
#pragma once

#include <infiniband/verbs.h>

int soft_query_device(struct ibv_context *verbs, struct ibv_device_attr *attributes);
int soft_query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
                         struct ibv_device_attr_ex *attributes, size_t size);
int soft_query_rt_values(struct ibv_context *verbs, struct ibv_values_ex *values);
int soft_query_port(struct ibv_context *verbs, uint8_t port,
                    struct _compat_ibv_port_attr *attributes);
int soft_query_port_ex(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attributes,
                       size_t size);
int soft_query_port_speed(struct ibv_context *verbs, uint32_t port, uint64_t *speed);
int soft_query_gid(struct ibv_context *verbs, uint8_t port, int index, union ibv_gid *gid);
int soft_query_gid_type(struct ibv_context *verbs, uint8_t port, unsigned index, int *type);
int soft_query_gid_ex(struct ibv_context *verbs, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size);
ssize_t soft_query_gid_table(struct ibv_context *verbs, struct ibv_gid_entry *entries,
                             size_t max_count, uint32_t flags, size_t entry_size);
int soft_query_pkey(struct ibv_context *verbs, uint8_t port, int index, __be16 *pkey);
int soft_get_pkey_index(struct ibv_context *verbs, uint8_t port, __be16 pkey);
