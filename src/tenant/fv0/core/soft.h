/*
 * The driver of software devices: one function for each verb, with libibverbs' own signature and
 * way of reporting errors. entry.c chooses between these and the system's.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

bool soft_owns(const struct ibv_device *device);
bool soft_owns_descriptor(int cmd_fd);

/*
 * Adds the daemon's devices to `list`, which has room for LIMIT_DEVICES. Returns how many, or a
 * negative errno if descriptors or memory have run out.
 */
int soft_list_devices(struct ibv_device **list);

int soft_get_device_index(struct ibv_device *device);
__be64 soft_get_device_guid(struct ibv_device *device);
struct ibv_context *soft_open_device(struct ibv_device *device);
int soft_close_device(struct ibv_context *verbs);

int soft_query_device(struct ibv_context *verbs, struct ibv_device_attr *attributes);
int soft_query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
                         struct ibv_device_attr_ex *attributes, size_t size);
int soft_query_rt_values(struct ibv_context *verbs, struct ibv_values_ex *values);
int soft_query_port(struct ibv_context *verbs, uint8_t port,
                    struct _compat_ibv_port_attr *attributes);
int soft_query_port_speed(struct ibv_context *verbs, uint32_t port, uint64_t *speed);
int soft_query_port_ex(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attributes,
                       size_t size);
int soft_query_gid(struct ibv_context *verbs, uint8_t port, int index, union ibv_gid *gid);
int soft_query_gid_type(struct ibv_context *verbs, uint8_t port, unsigned index, int *type);
int soft_query_gid_ex(struct ibv_context *verbs, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size);
ssize_t soft_query_gid_table(struct ibv_context *verbs, struct ibv_gid_entry *entries,
                             size_t max_count, uint32_t flags, size_t entry_size);
int soft_query_pkey(struct ibv_context *verbs, uint8_t port, int index, __be16 *pkey);
int soft_get_pkey_index(struct ibv_context *verbs, uint8_t port, __be16 pkey);

struct ibv_pd *soft_alloc_pd(struct ibv_context *verbs);
int soft_dealloc_pd(struct ibv_pd *pd);
struct ibv_mr *soft_reg_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                           unsigned access);
int soft_rereg_mr(struct ibv_mr *verbs, int flags, struct ibv_pd *pd, void *address, size_t size,
                  int access);
int soft_dereg_mr(struct ibv_mr *verbs);
struct ibv_mw *soft_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int soft_dealloc_mw(struct ibv_mw *mw);

/* It posts by the context's own pointer, so it serves a gated QP of any device too. */
int bind_mw_by_post(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

struct ibv_ah *soft_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path);
int soft_init_ah_from_wc(struct ibv_context *verbs, uint8_t port, struct ibv_wc *completion,
                         struct ibv_grh *header, struct ibv_ah_attr *path);
struct ibv_ah *soft_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *completion,
                                      struct ibv_grh *header, uint8_t port);
int soft_destroy_ah(struct ibv_ah *verbs);

struct ibv_comp_channel *soft_create_comp_channel(struct ibv_context *verbs);
int soft_destroy_comp_channel(struct ibv_comp_channel *verbs);
int soft_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context);
int soft_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event);

struct ibv_cq *soft_create_cq(struct ibv_context *verbs, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector);
struct ibv_cq_ex *soft_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init);
int soft_resize_cq(struct ibv_cq *verbs, int depth);
int soft_modify_cq(struct ibv_cq *verbs, struct ibv_modify_cq_attr *attributes);
int soft_destroy_cq(struct ibv_cq *verbs);
int soft_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions);
int soft_req_notify_cq(struct ibv_cq *verbs, int solicited_only);

struct ibv_srq *soft_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init);
int soft_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask);
int soft_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes);
int soft_destroy_srq(struct ibv_srq *verbs);
int soft_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

struct ibv_qp *soft_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *soft_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init);
struct ibv_qp_ex *soft_qp_to_qp_ex(struct ibv_qp *verbs);
int soft_modify_qp_rate_limit(struct ibv_qp *verbs, struct ibv_qp_rate_limit_attr *limit);
int soft_attach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid);
int soft_detach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid);
int soft_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask);
int soft_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                  struct ibv_qp_init_attr *init);
int soft_destroy_qp(struct ibv_qp *verbs);
int soft_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int soft_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* What the gate and the WR builder need beyond verbs. */

/* Posts a list whole or not at all. Returns 0 or a positive errno. */
int soft_post_batch(struct ibv_qp *verbs, struct ibv_send_wr *wr);

/* The completions that a CQ holds, and those that its signalled sends are about to add. */
uint32_t soft_cq_pending_count(struct ibv_cq *verbs);

/* What the real-time clock read at one of the device's timestamps. */
uint64_t soft_wallclock_ns(uint64_t timestamp_ns);

/* Whether the daemon wants this context gated. */
bool soft_needs_gate(struct ibv_context *verbs);

/* For the gate. A managed QP's requests run only once an ENABLE lets them: abi/cross_channel.h. */
struct ibv_qp *soft_create_control_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
                                      bool is_managed);

/* Makes `hidden` wait as `visible` would, now that it takes that one's send completions. */
void soft_cq_inherit_waiting(struct ibv_cq *hidden, const struct ibv_cq *visible);

/*
 * The two halves of soft_poll_cq(): the look, and the wait after a look that found nothing.
 * `times_ns`, which may be NULL, gets the time of each completion that has one.
 */
int soft_poll_cq_nowait(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions,
                        uint64_t *times_ns);
void soft_wait_after_empty_poll(struct ibv_cq *verbs, uint64_t backlog_bytes);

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
