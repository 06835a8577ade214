#include "host/policy/reload.h"

#include <errno.h>

#include "config/file.h"
#include "host/nic/link/path.h"
#include "host/policy/change.h"
#include "host/policy/minimums.h"

/*
 * Swaps the settings that a reload may change, so that a second call undoes the first. A device
 * that the file does not name gets the default traffic classes.
 */
static void swap_reloadable(struct settings *running, struct settings *loaded)
{
    struct rulebook rulebook = running->rulebook;

    running->rulebook = loaded->rulebook;
    loaded->rulebook = rulebook;
    for (uint32_t i = 0; i < running->device_count; i++) {
        struct reason ignored;
        struct device_settings *reloaded =
            settings_get_device(loaded, running->devices[i].name, &ignored);

        if (reloaded) {
            struct qos_edit qos = running->devices[i].qos;

            running->devices[i].qos = reloaded->qos;
            reloaded->qos = qos;
        }
    }
}

/* No turn may come between a port's new mode and the terms that follow from that mode. */
static void set_isolation_on_nic(void *argument)
{
    struct registry *registry = argument;
    struct nic *nic = registry->nic;

    for (uint32_t i = 0; i < nic->port_count; i++)
        port_set_isolation(&nic->ports[i], registry->ports->all[i].description.isolation);
    engine_queue_follow_isolation(&nic->engine_queue);
    list_for_each (tenant, &registry->tenants, struct tenant, link)
        registry_set_terms_on_nic(registry, tenant);
}

static void apply_isolation(struct registry *registry, struct settings *loaded)
{
    struct settings *running = registry->settings;
    struct nic *nic = registry->nic;
    bool has_changed = ports_set_real_isolation(registry->ports, loaded->isolation);

    for (uint32_t i = 0; i < nic->port_count; i++) {
        struct reason ignored;
        const struct device_settings *device =
            settings_get_device(loaded, running->devices[i].name, &ignored);

        if (device)
            has_changed |=
                ports_set_isolation(registry->ports, i, settings_isolation_of(loaded, device));
    }
    if (!has_changed)
        return;
    engine_call(nic->engine, set_isolation_on_nic, registry);
    for (uint32_t i = 0; i < nic->link_count; i++)
        paths_follow_isolation(nic->links[i], nic->engine);
}

static int apply_settings(struct policy *policy, struct settings *loaded, struct reason *reason)
{
    struct registry *registry = policy->registry;
    uint64_t old_total_bps = minimums_total_bps(registry);
    struct reason cause;
    uint64_t capacity_bps = minimums_capacity_bps(registry);
    int error = config_file_check_minimums(
        loaded, capacity_bps ? max_u64(capacity_bps, old_total_bps) : 0, reason);

    if (!error)
        error =
            cgroups_check_namespace(&loaded->rulebook, &registry->settings->operators_from, reason);
    if (error)
        return error;
    rulebook_inherit_matches(&loaded->rulebook, &registry->settings->rulebook);
    swap_reloadable(registry->settings, loaded);
    if (minimums_check(registry, old_total_bps, &cause) || policy_check_qos(registry, &cause)) {
        swap_reloadable(registry->settings, loaded);
        return reason_set(reason, -ERANGE, "%.100s: with what commands have set, %s",
                          loaded->file_path, cause.text);
    }
    apply_isolation(registry, loaded);
    ports_set_latency_target(registry->ports, loaded->governor.latency_target_ns);
    policy_apply_qos(registry);
    registry_apply_terms(registry, NULL);
    return 0;
}

int reload_policy(struct policy *policy, struct reason *reason)
{
    const struct settings *running = policy->registry->settings;
    struct settings loaded;

    if (!running->file_path)
        return reason_set(reason, -ENOENT, "the daemon was started with no --config");

    int error = settings_read_again(running, &loaded, reason);
    if (!error) {
        change_begin(policy);
        error = change_end(policy, apply_settings(policy, &loaded, reason));
    }
    if (!error && loaded.fixed_digest != running->fixed_digest)
        log_line("what has changed of [daemon] and the devices, but for isolation, the latency "
                 "target and traffic classes, waits for a restart");
    rulebook_free(&loaded.rulebook);
    return error;
}
