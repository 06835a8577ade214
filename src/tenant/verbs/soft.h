/*
 * The driver of software devices: one function for each verb, with libibverbs' own signature and
 * way of reporting errors. entry.c chooses between these and the system's.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

bool soft_owns(const struct ibv_device *device);

/* Adds the daemon's devices to `list`, which has room for LIMIT_DEVICES. Returns how many. */
int soft_list_devices(struct ibv_device **list);

int soft_get_device_index(struct ibv_device *device);
__be64 soft_get_device_guid(struct ibv_device *device);
struct ibv_context *soft_open_device(struct ibv_device *device);
int soft_close_device(struct ibv_context *verbs);

int soft_query_device(struct ibv_context *verbs, struct ibv_device_attr *attributes);
int soft_query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
                         struct ibv_device_attr_ex *attributes, size_t size);
int soft_query_port(struct ibv_context *verbs, uint8_t port,
                    struct _compat_ibv_port_attr *attributes);
int soft_query_port_ex(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attributes,
                       size_t size);
int soft_query_gid(struct ibv_context *verbs, uint8_t port, int index, union ibv_gid *gid);
int soft_query_gid_type(struct ibv_context *verbs, uint8_t port, unsigned index, int *type);
int soft_query_gid_ex(struct ibv_context *verbs, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size);
ssize_t soft_query_gid_table(struct ibv_context *verbs, struct ibv_gid_entry *entries, size_t most,
                             uint32_t flags, size_t entry_size);
int soft_query_pkey(struct ibv_context *verbs, uint8_t port, int index, __be16 *pkey);
int soft_get_pkey_index(struct ibv_context *verbs, uint8_t port, __be16 pkey);

struct ibv_pd *soft_alloc_pd(struct ibv_context *verbs);
int soft_dealloc_pd(struct ibv_pd *pd);
struct ibv_mr *soft_reg_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                           unsigned access);
int soft_dereg_mr(struct ibv_mr *verbs);

struct ibv_comp_channel *soft_create_comp_channel(struct ibv_context *verbs);
int soft_destroy_comp_channel(struct ibv_comp_channel *verbs);
int soft_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context);
int soft_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event);

struct ibv_cq *soft_create_cq(struct ibv_context *verbs, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector);
int soft_destroy_cq(struct ibv_cq *verbs);
int soft_poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *completions);
int soft_req_notify_cq(struct ibv_cq *verbs, int solicited_only);

struct ibv_qp *soft_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
int soft_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask);
int soft_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                  struct ibv_qp_init_attr *init);
int soft_destroy_qp(struct ibv_qp *verbs);
int soft_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int soft_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* What the gate needs beyond verbs. */

/* Whether the daemon wants this context gated. */
bool soft_needs_gate(struct ibv_context *verbs);

/* A QP whose requests run only once an ENABLE has let them: see abi/cross_channel.h. */
struct ibv_qp *soft_create_managed_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);

/* Makes `hidden` wait as `visible` would, now that it takes that one's send completions. */
void soft_cq_stand_in(struct ibv_cq *hidden, const struct ibv_cq *visible);

/*
 * The two halves of soft_poll_cq(): the look, and the wait after a look that found nothing.
 * `times_ns`, which may be NULL, gets the time of each completion that has one.
 */
int soft_look_at_cq(struct ibv_cq *verbs, int most, struct ibv_wc *completions, uint64_t *times_ns);
void soft_wait_on_cq(struct ibv_cq *verbs, uint64_t backlog_bytes);

/* A real device pins pages, which must then stay where they are. Call before opening one. */
void soft_make_way_for_hardware(void);

/* For a verb that returns a pointer. `error` is a negative errno. */
static inline void *null_with_errno(int error)
{
    errno = -error;
    return NULL;
}

/* For a verb that returns a positive errno. Programs print errno too, so that is set as well. */
static inline int positive_errno(int error)
{
    if (error)
        errno = -error;
    return -error;
}

/* For a verb that returns -1. */
static inline int minus_one_with_errno(int error)
{
    errno = -error;
    return -1;
}
