#include "tenant/fv0/provider/query.h"

#include <net/if.h>
#include <unistd.h>

#include "abi/placement.h"
#include "base/clock.h"
#include "sysfs/devices.h"
#include "tenant/common/errors.h"
#include "tenant/fv0/core/context.h"

#define DEFAULT_PKEY 0xffff
#define SYSFS_GID_TYPE_ROCE_V2 1

/* On-demand regions serve every operation that a transport has. */
#define UD_ON_DEMAND (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV)
#define UC_ON_DEMAND (UD_ON_DEMAND | IBV_ODP_SUPPORT_WRITE)
#define RC_ON_DEMAND (UC_ON_DEMAND | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC)

static const struct device_description *description_of(struct ibv_context *verbs)
{
    return &soft_context_of(verbs)->description;
}

int soft_query_device(struct ibv_context *verbs, struct ibv_device_attr *attributes)
{
    struct soft_context *context = soft_context_of(verbs);
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE, .handle = context->device_index};
    struct reply reply;

    /* Ask again, because quotas may have changed since the device was opened. */
    if (context_lock_and_call(context, &request, &reply))
        reply.device = context->description;

    const struct device_traits *traits = &reply.device.traits;
    *attributes = (struct ibv_device_attr){
        .fw_ver = FAIRVERBS_VERSION,
        .node_guid = description_of(verbs)->guid,
        .sys_image_guid = description_of(verbs)->guid,
        .max_mr_size = stricter(reply.device.largest_region_bytes, LIMIT_REGION_BYTES),
        .page_size_cap = ~(uint64_t)(getpagesize() - 1),
        .vendor_id = traits->vendor_id,
        .vendor_part_id = traits->part_id,
        .max_qp = traits->max_qp,
        .max_qp_wr = traits->max_qp_wr,
        .device_cap_flags = DEVICE_CAPABILITIES,
        .max_sge = traits->max_sge,
        .max_sge_rd = traits->max_sge,
        .max_cq = traits->max_cq,
        .max_cqe = traits->max_cqe,
        .max_mr = traits->max_mr,
        .max_pd = traits->max_pd,
        .max_qp_rd_atom = LIMIT_READS,
        .max_res_rd_atom = LIMIT_READS * traits->max_qp,
        .max_qp_init_rd_atom = LIMIT_READS,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_mw = traits->max_mr,
        .max_mcast_grp = LIMIT_GROUPS / 2,
        .max_mcast_qp_attach = LIMIT_GROUP_MEMBERS / 2,
        .max_total_mcast_qp_attach = LIMIT_GROUPS / 2 * (LIMIT_GROUP_MEMBERS / 2),
        .max_ah = INT32_MAX,
        .max_srq = traits->max_srq,
        .max_srq_wr = traits->max_qp_wr,
        .max_srq_sge = traits->max_sge,
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    return 0;
}

/* The caller's struct may come from an older or a newer verbs.h. */
static void copy_to_size(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, min_u64(their_size, our_size));
}

int soft_query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
                         struct ibv_device_attr_ex *attributes, size_t size)
{
    struct ibv_device_attr_ex ours = {
        .odp_caps = {.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                     .per_transport_caps = {RC_ON_DEMAND, UC_ON_DEMAND, UD_ON_DEMAND}},
        .xrc_odp_caps = RC_ON_DEMAND & ~IBV_ODP_SUPPORT_RECV,
        .completion_timestamp_mask = UINT64_MAX,
        .hca_core_clock = MILLISECOND, /* In kHz. A tick is a nanosecond. */
        .packet_pacing_caps = {.qp_rate_limit_min = 1,
                               .qp_rate_limit_max = UINT32_MAX,
                               .supported_qpts = 1 << IBV_QPT_RC | 1 << IBV_QPT_UC |
                                                 1 << IBV_QPT_UD | 1 << IBV_QPT_XRC_SEND},
        .cq_mod_caps = {.max_cq_count = UINT16_MAX, .max_cq_period = UINT16_MAX},
        .phys_port_cnt_ex = 1,
    };

    if (input && input->comp_mask)
        return positive_errno(-EINVAL);
    soft_query_device(verbs, &ours.orig_attr);
    ours.device_cap_flags_ex =
        ours.orig_attr.device_cap_flags | DEVICE_FLUSH_GLOBAL | DEVICE_ATOMIC_WRITE;
    copy_to_size(attributes, size, &ours, sizeof(ours));
    return 0;
}

int soft_query_rt_values(struct ibv_context *verbs, struct ibv_values_ex *values)
{
    (void)verbs;
    if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
        return positive_errno(-EINVAL);
    /* Adapters put a count of ticks in `tv_nsec`, and programs read it so. */
    values->raw_clock = (struct timespec){.tv_nsec = (long)clock_now_ns()};
    return 0;
}

int soft_query_port_ex(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attributes,
                       size_t size)
{
    const struct soft_context *context = soft_context_of(verbs);
    const struct device_speed *speed = device_speed_of(context->description.link_rate_bps);
    bool is_down = context->is_disconnected || context->page->port_is_down;
    struct ibv_port_attr ours = {
        .state = is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = device_mtu_code(soft_traits_of(verbs)),
        .active_mtu = device_mtu_code(soft_traits_of(verbs)),
        .gid_tbl_len = LIMIT_GIDS,
        .port_cap_flags = IBV_PORT_IP_BASED_GIDS,
        .max_msg_sz = LIMIT_MESSAGE_BYTES,
        .pkey_tbl_len = 1,
        .max_vl_num = 1,
        .active_width = speed->width_code,
        .active_speed = speed->speed_code,
        .phys_state = is_down ? PHYSICAL_LINK_DISABLED : PHYSICAL_LINK_UP,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
    };

    if (port != 1)
        return positive_errno(-EINVAL);
    copy_to_size(attributes, size, &ours, sizeof(ours));
    return 0;
}

int soft_query_port(struct ibv_context *verbs, uint8_t port,
                    struct _compat_ibv_port_attr *attributes)
{
    return soft_query_port_ex(verbs, port, (struct ibv_port_attr *)attributes,
                              offsetof(struct ibv_port_attr, port_cap_flags2));
}

/* In units of 100 Mb/s. */
int soft_query_port_speed(struct ibv_context *verbs, uint32_t port, uint64_t *speed)
{
    if (port != 1)
        return positive_errno(-EINVAL);
    *speed = device_speed_of(description_of(verbs)->link_rate_bps)->gbps * UINT64_C(10);
    return 0;
}

/* An empty slot reads as zeros: programs scan the whole table, and stop at an error. */
int soft_query_gid(struct ibv_context *verbs, uint8_t port, int index, union ibv_gid *gid)
{
    if (port != 1 || (unsigned)index >= LIMIT_GIDS)
        return minus_one_with_errno(-EINVAL);
    *gid = description_of(verbs)->gids[index];
    return 0;
}

int soft_query_gid_type(struct ibv_context *verbs, uint8_t port, unsigned index, int *type)
{
    if (port != 1 || index >= LIMIT_GIDS)
        return minus_one_with_errno(-EINVAL);
    *type = index < description_of(verbs)->gid_count ? SYSFS_GID_TYPE_ROCE_V2 : 0;
    return 0;
}

int soft_query_gid_ex(struct ibv_context *verbs, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (port != 1 || index >= LIMIT_GIDS || flags || entry_size < sizeof(*entry))
        return positive_errno(-EINVAL);
    if (index >= description_of(verbs)->gid_count)
        return positive_errno(-ENODATA);

    struct ibv_gid_entry ours = {
        .gid = description_of(verbs)->gids[index],
        .gid_index = index,
        .port_num = port,
        .gid_type = IBV_GID_TYPE_ROCE_V2,
        .ndev_ifindex = if_nametoindex(description_of(verbs)->interface),
    };
    copy_to_size(entry, entry_size, &ours, sizeof(ours));
    return 0;
}

ssize_t soft_query_gid_table(struct ibv_context *verbs, struct ibv_gid_entry *entries,
                             size_t max_count, uint32_t flags, size_t entry_size)
{
    uint32_t count = description_of(verbs)->gid_count;

    if (max_count < count)
        return -EINVAL;
    for (uint32_t i = 0; i < count; i++) {
        struct ibv_gid_entry *entry = (void *)((char *)entries + i * entry_size);
        int error = soft_query_gid_ex(verbs, 1, i, entry, flags, entry_size);

        if (error)
            return -error;
    }
    return count;
}

int soft_query_pkey(struct ibv_context *verbs, uint8_t port, int index, __be16 *pkey)
{
    (void)verbs;
    if (port != 1 || index != 0)
        return minus_one_with_errno(-EINVAL);
    *pkey = DEFAULT_PKEY;
    return 0;
}

int soft_get_pkey_index(struct ibv_context *verbs, uint8_t port, __be16 pkey)
{
    (void)verbs;
    return port == 1 && pkey == DEFAULT_PKEY ? 0 : minus_one_with_errno(-ENOENT);
}
