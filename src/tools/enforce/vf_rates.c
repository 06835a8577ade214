#include "tools/enforce/vf_rates.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/devlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>

#include "base/units.h"
#include "tools/netlink/netlink.h"

#define MEGABIT UINT64_C(1000000)

static_assert(UNITS_HIGHEST_RATE_BPS / MEGABIT <= INT32_MAX, "every rate fits IFLA_VF_RATE");

/* In Mb/s, because mlx5 refuses a fraction even from devlink. Zero means none. */
struct rates {
    uint32_t min, max;
};

static int set_by_devlink(const struct virtual_function *function, struct rates rates,
                          struct reason *reason)
{
    int family = netlink_find_family(DEVLINK_GENL_NAME, reason);
    char bus[sizeof(function->parent)];
    struct netlink_buffer buffer;

    if (family < 0)
        return family;
    memcpy(bus, function->parent, sizeof(bus));

    char *device = strchr(bus, '/');
    *device++ = '\0';

    struct nlmsghdr *request =
        netlink_begin_generic(&buffer, family, DEVLINK_CMD_RATE_SET, DEVLINK_GENL_VERSION);
    mnl_attr_put_strz(request, DEVLINK_ATTR_BUS_NAME, bus);
    mnl_attr_put_strz(request, DEVLINK_ATTR_DEV_NAME, device);
    mnl_attr_put_u32(request, DEVLINK_ATTR_PORT_INDEX, function->index);
    mnl_attr_put_u64(request, DEVLINK_ATTR_RATE_TX_SHARE, rates.min * MEGABIT / 8);
    mnl_attr_put_u64(request, DEVLINK_ATTR_RATE_TX_MAX, rates.max * MEGABIT / 8);
    return netlink_call(NETLINK_GENERIC, request, reason);
}

static int set_by_interface(const struct virtual_function *function, struct rates rates,
                            struct reason *reason)
{
    struct ifla_vf_rate rate = {function->index, rates.min, rates.max};
    struct netlink_buffer buffer;
    struct nlmsghdr *request = netlink_begin(&buffer, RTM_NEWLINK);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));

    link->ifi_index = (int)if_nametoindex(function->parent);
    if (!link->ifi_index)
        return reason_set(reason, -ENODEV, "there is no interface %s", function->parent);

    struct nlattr *list = mnl_attr_nest_start(request, IFLA_VFINFO_LIST);
    struct nlattr *entry = mnl_attr_nest_start(request, IFLA_VF_INFO);
    mnl_attr_put(request, IFLA_VF_RATE, sizeof(rate), &rate);
    mnl_attr_nest_end(request, entry);
    mnl_attr_nest_end(request, list);
    return netlink_call(NETLINK_ROUTE, request, reason);
}

int vf_rates_apply(const struct virtual_function *function, const struct terms *terms,
                   bool is_dry_run, struct reason *reason)
{
    /* The maximum rounds up, because zero would remove the limit. */
    struct rates rates = {terms->values[TERM_MIN_RATE] / MEGABIT,
                          (terms->values[TERM_MAX_RATE] + MEGABIT - 1) / MEGABIT};

    if (virtual_function_is_devlink_port(function)) {
        printf("devlink port function rate set %s/%" PRIu32 " tx_share %" PRIu32
               "mbit tx_max %" PRIu32 "mbit\n",
               function->parent, function->index, rates.min, rates.max);
        return is_dry_run ? 0 : set_by_devlink(function, rates, reason);
    }
    printf("ip link set dev %s vf %" PRIu32 " min_tx_rate %" PRIu32 " max_tx_rate %" PRIu32 "\n",
           function->parent, function->index, rates.min, rates.max);
    return is_dry_run ? 0 : set_by_interface(function, rates, reason);
}
