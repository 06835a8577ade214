#include "host/daemon/injection.h"

#include <errno.h>

#include "host/nic/control/fault_injection.h"
#include "params/fault.h"
#include "sysfs/devices.h"

struct injection {
    const struct fault_request *request;
    struct nic *nic;
    struct tenant *tenant;
    bool found_device, took_effect;
};

static void inject(void *argument)
{
    struct injection *injection = argument;
    const char *device = injection->request->device;

    for (uint32_t i = 0; i < injection->nic->port_count; i++) {
        if (*device && strcmp(device, injection->nic->ports[i].description.name) != 0)
            continue;
        injection->found_device = true;
        injection->took_effect |=
            fault_injection_apply(&injection->tenant->ports[i], &injection->request->fault);
    }
}

/* A user outside containers can also name a tenant in one of the user's containers. */
static struct tenant *find_tenant(const struct registry *registry, const struct caller *caller,
                                  const struct fault_request *request)
{
    struct tenant *tenant = registry_find_own(registry, caller, request->tenant, request->run_id);

    if (!tenant)
        tenant = registry_find(registry, caller->account->name, request->tenant, request->run_id);
    return tenant && owner_covers(caller->owner, tenant->owner) ? tenant : NULL;
}

int injection_execute(struct daemon *daemon, const struct caller *caller,
                      const struct fault_request *request, struct reason *reason)
{
    struct registry *registry = &daemon->registry;
    struct injection injection = {.request = request, .nic = daemon->nic};

    if (!fault_is_valid(&request->fault) || !memchr(request->tenant, 0, LIMIT_NAME_SIZE) ||
        !memchr(request->device, 0, LIMIT_NAME_SIZE))
        return -EINVAL;
    if (!daemon->nic->port_count)
        return reason_set(reason, -ENODEV, DEVICE_NONE_TEXT);
    pthread_mutex_lock(&registry->lock);
    injection.tenant = find_tenant(registry, caller, request);

    bool has_other_users = injection.tenant && injection.tenant->has_other_users;
    if (injection.tenant && !has_other_users)
        engine_call(daemon->nic->engine, inject, &injection);
    pthread_mutex_unlock(&registry->lock);

    if (!injection.tenant)
        return reason_set(reason, -ENOENT, "you have no tenant '%s'; see 'fairverbs status'",
                          request->tenant);
    if (has_other_users)
        return reason_set(reason, -EPERM, "another user has joined '%s', so it takes no faults",
                          request->tenant);
    if (!injection.found_device)
        return reason_set(reason, -ENODEV, "there is no software device '%s'", request->device);
    if (!injection.took_effect)
        return reason_set(reason, -ENOENT, "'%s' has no such QP, or it is already reset or broken",
                          request->tenant);
    return 0;
}
