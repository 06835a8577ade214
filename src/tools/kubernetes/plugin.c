#include "tools/kubernetes/plugin.h"

#include <errno.h>
#include <stdio.h>

#include "base/units.h"
#include "device_plugin.pb-c.h"
#include "tools/kubernetes/allocation.h"

static const Kubelet__Empty empty = KUBELET__EMPTY__INIT;

static void get_info(void *plugin, const void *request, struct server_call *call)
{
    Kubelet__PluginInfo info = KUBELET__PLUGIN_INFO__INIT;

    (void)plugin, (void)request;
    info.type = "DevicePlugin";
    info.name = RESOURCE_NAME;
    info.supported_versions = (char *[]){"v1beta1"};
    info.n_supported_versions = 1;
    server_reply(call, &info.base);
}

static void notify_registration(void *plugin, const void *request, struct server_call *call)
{
    const Kubelet__RegistrationStatus *status = request;

    (void)plugin;
    if (status->is_registered)
        log_line_always("the kubelet has registered " RESOURCE_NAME);
    else
        log_line("the kubelet has refused the plugin: %s", status->error);
    server_reply(call, &empty.base);
}

static void get_options(void *plugin, const void *request, struct server_call *call)
{
    Kubelet__Options options = KUBELET__OPTIONS__INIT;

    (void)plugin, (void)request;
    options.pre_start_required = true;
    server_reply(call, &options.base);
}

/*
 * The units stay healthy while the daemon is down. The kubelet would otherwise fail for good a pod
 * that was scheduled just before, whereas pre_start() only makes that pod wait.
 */
static void send_units(const struct plugin *plugin, struct server_call *watcher)
{
    Kubelet__DeviceList list = KUBELET__DEVICE_LIST__INIT;
    Kubelet__Device units[LIMIT_WEIGHT], *pointers[LIMIT_WEIGHT];
    char ids[LIMIT_WEIGHT][16];

    for (uint32_t i = 0; i < plugin->unit_count; i++) {
        snprintf(ids[i], sizeof(ids[i]), "unit-%u", i);
        kubelet__device__init(pointers[i] = &units[i]);
        units[i].id = ids[i];
        units[i].health = "Healthy";
    }
    list.devices = pointers;
    list.n_devices = plugin->unit_count;
    server_send(watcher, &list.base);
}

static void list_and_watch(void *context, const void *request, struct server_call *call)
{
    struct plugin *plugin = context;
    struct server_call **slot = &plugin->watchers[plugin->next_watcher++ % PLUGIN_MAX_WATCHERS];

    (void)request;
    if (*slot)
        server_fail(*slot, "later calls have replaced this call");
    *slot = call;
    send_units(plugin, call);
}

static void allocate(void *context, const void *request, struct server_call *call)
{
    const struct shares *shares = &((struct plugin *)context)->shares;

    allocation_reply(call, ((const Kubelet__AllocateRequest *)request)->n_containers,
                     shares->settings, &shares->default_terms);
}

static int admit(struct shares *shares, const Kubelet__DeviceIds *units, struct reason *reason)
{
    struct pod pod;
    int error = pod_find(&pod, shares->settings, units->n_ids ? *units->ids : "", reason);

    if (error)
        return error;
    error = pod_describe(&pod, shares->settings, reason);
    /* A container must be able to restart while the API server is away. */
    if (error == -EIO && shares_is_bound(&pod))
        return 0;
    return error ? error : shares_admit(shares, &pod, reason);
}

/* The kubelet shows a failure in the pod's status and events, and tries again. */
static void pre_start(void *plugin, const void *request, struct server_call *call)
{
    struct reason reason;
    char text[sizeof("fairverbs: ") + sizeof(reason.text)];

    if (admit(&((struct plugin *)plugin)->shares, request, &reason) == 0) {
        server_reply(call, &empty.base);
        return;
    }
    log_line("a container may not start: %s", reason.text);
    snprintf(text, sizeof(text), "fairverbs: %s", reason.text);
    server_fail(call, text);
}

#define REGISTRATION "/pluginregistration.Registration/"
#define DEVICE_PLUGIN "/v1beta1.DevicePlugin/"

const struct server_method plugin_methods[] = {
    {REGISTRATION "GetInfo", &kubelet__empty__descriptor, get_info},
    {REGISTRATION "NotifyRegistrationStatus", &kubelet__registration_status__descriptor,
     notify_registration},
    {DEVICE_PLUGIN "GetDevicePluginOptions", &kubelet__empty__descriptor, get_options},
    {DEVICE_PLUGIN "ListAndWatch", &kubelet__empty__descriptor, list_and_watch},
    {DEVICE_PLUGIN "Allocate", &kubelet__allocate_request__descriptor, allocate},
    {DEVICE_PLUGIN "PreStartContainer", &kubelet__device_ids__descriptor, pre_start},
    {0},
};

void plugin_advertise(struct plugin *plugin)
{
    uint64_t capacity_bps = plugin->shares.capacity_bps;
    uint64_t unit_bps = plugin->shares.settings->unit_bps;
    /* A namespace may hold every unit, and its units are its weight. */
    uint32_t count = min_u64(capacity_bps / unit_bps, LIMIT_WEIGHT);

    if (count == plugin->unit_count)
        return;
    plugin->unit_count = count;
    log_line_always("offering %u units of %s, of a capacity of %s%s", count,
                    units_format_si((double)unit_bps, "b/s").text,
                    units_format_si((double)capacity_bps, "b/s").text,
                    count < capacity_bps / unit_bps ? "; raise --unit to offer all of it" : "");
    for (size_t i = 0; i < PLUGIN_MAX_WATCHERS; i++) {
        if (plugin->watchers[i])
            send_units(plugin, plugin->watchers[i]);
    }
}

void plugin_stop(struct plugin *plugin)
{
    for (size_t i = 0; i < PLUGIN_MAX_WATCHERS; i++) {
        if (plugin->watchers[i])
            server_fail(plugin->watchers[i], "the agent is stopping");
    }
}
