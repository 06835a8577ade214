#include "host/ports/ports.h"

#include <errno.h>
#include <stdio.h>

#include "host/ports/sysfs_tree.h"
#include "sysfs/devices.h"
#include "sysfs/real_port.h"

#define SOFTWARE_PORT_NUMBER 1

static int add_port(struct ports *ports, const char *device, struct port_status description)
{
    struct governor_settings settings = ports->settings->governor;

    settings.latency_target_ns = ports->latency_target_ns;
    if (description.is_real)
        settings.reported_rate_bps = real_port_rate_bps(device, description.number);
    snprintf(description.device, sizeof(description.device), "%s", device);
    gated_port_init(&ports->all[ports->count], &ports->governors, &description, settings,
                    &ports->sensitive_peers);
    return (int)ports->count++;
}

void ports_init(struct ports *ports, struct nic *nic, const struct settings *settings,
                const struct folder *folder)
{
    *ports = (struct ports){.nic = nic,
                            .settings = settings,
                            .folder = folder,
                            .isolation = settings->isolation,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    governor_thread_init(&ports->governors);
    ports_set_latency_target(ports, settings->governor.latency_target_ns);
    for (uint32_t i = 0; i < nic->port_count; i++) {
        const struct device_description *device = &nic->ports[i].description;

        add_port(ports, device->name,
                 (struct port_status){.number = SOFTWARE_PORT_NUMBER,
                                      .link_rate_bps = device->link_rate_bps,
                                      .model = nic->ports[i].model,
                                      .isolation = device->isolation});
    }
}

bool ports_software_is_visible(struct ports *ports)
{
    if (!ports->nic->port_count)
        return false;
    if (!ports->settings->has_no_device_choice)
        return true;
    pthread_mutex_lock(&ports->lock);
    if (!ports->is_fv0_hidden && real_devices_exist()) {
        ports->is_fv0_hidden = true;
        sysfs_tree_remove(ports->folder);
        log_line("a real device has appeared, so programs no longer find " DEVICE_DEFAULT_NAME
                 "; to have both, start the daemon with --device " DEVICE_DEFAULT_NAME);
    }

    bool is_visible = !ports->is_fv0_hidden;
    pthread_mutex_unlock(&ports->lock);
    return is_visible;
}

static int find_port(const struct ports *ports, const struct gate_request *wanted)
{
    for (uint32_t i = 0; i < ports->count; i++) {
        const struct port_status *port = &ports->all[i].description;

        if (strcmp(port->device, wanted->device) == 0 && port->number == wanted->port_number &&
            !port->is_real == !wanted->is_real)
            return (int)i;
    }
    return -ENODEV;
}

enum isolation ports_real_isolation(const struct ports *ports)
{
    return ports->isolation == ISOLATION_OFF ? ISOLATION_OFF : ISOLATION_WINDOW;
}

static int add_real_port(struct ports *ports, const struct gate_request *wanted,
                         struct reason *reason)
{
    enum isolation configured = ports->isolation;

    if (!wanted->is_real || !real_port_exists(wanted->device, wanted->port_number))
        return reason_set(reason, -ENODEV, "the daemon sees no port %u of a device %s",
                          wanted->port_number, wanted->device);
    if (ports->count == LIMIT_PORTS)
        return reason_set(reason, -ENOSPC, "the daemon already has its limit of %d ports",
                          LIMIT_PORTS);
    if (configured == ISOLATION_ENGINE || configured == ISOLATION_PREEMPT)
        log_line("%s port %u: using isolation window, since only software devices have %s",
                 wanted->device, wanted->port_number, isolation_name(configured));
    return add_port(ports, wanted->device,
                    (struct port_status){
                        .number = wanted->port_number,
                        .is_real = true,
                        .isolation = ports_real_isolation(ports),
                    });
}

int ports_get(struct ports *ports, const struct gate_request *wanted, struct reason *reason)
{
    if (!device_name_is_valid(wanted->device))
        return reason_set(reason, -EINVAL,
                          "a device's name must be letters, digits, '_', '-' and '.'");
    pthread_mutex_lock(&ports->lock);

    int index = find_port(ports, wanted);
    if (index < 0)
        index = add_real_port(ports, wanted, reason);
    pthread_mutex_unlock(&ports->lock);
    return index;
}

static bool uses_gates(enum isolation isolation)
{
    return isolation == ISOLATION_WINDOW || isolation == ISOLATION_PREEMPT;
}

bool ports_set_isolation(struct ports *ports, uint32_t index, enum isolation isolation)
{
    struct gated_port *port = &ports->all[index];
    enum isolation old = port->description.isolation;

    if (old == isolation)
        return false;
    pthread_mutex_lock(&ports->governors.lock);
    gated_port_set_isolation(port, isolation);
    pthread_mutex_unlock(&ports->governors.lock);
    /* On a software device, the library decides as it opens the device whether to add a gate. */
    log_line_always("policy: %s port %u: isolation %s, was %s%s", port->description.device,
                    port->description.number, isolation_name(isolation), isolation_name(old),
                    !port->description.is_real && uses_gates(isolation) && !uses_gates(old)
                        ? "; programs that have the device open without a gate are not isolated"
                        : "");
    return true;
}

bool ports_set_real_isolation(struct ports *ports, enum isolation setting)
{
    bool has_changed = false;

    /* A port that is added from here on gets the new mode. */
    pthread_mutex_lock(&ports->lock);
    ports->isolation = setting;
    pthread_mutex_unlock(&ports->lock);
    for (uint32_t i = ports->nic->port_count; i < ports->count; i++)
        has_changed |= ports_set_isolation(ports, i, ports_real_isolation(ports));
    return has_changed;
}

void ports_set_latency_target(struct ports *ports, uint64_t target_ns)
{
    pthread_mutex_lock(&ports->lock);
    ports->latency_target_ns = ports->nic->engine->latency_target_ns = target_ns;
    pthread_mutex_lock(&ports->governors.lock);
    for (uint32_t i = 0; i < ports->count; i++)
        ports->all[i].governor.settings.latency_target_ns = target_ns;
    pthread_mutex_unlock(&ports->governors.lock);
    pthread_mutex_unlock(&ports->lock);
}
