#include "tenant/fv0/provider/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ipc/client.h"
#include "sysfs/devices.h"
#include "tenant/common/process.h"

static struct soft_device *devices;

/* Never called. Its address, in a slot that libibverbs no longer uses, marks a software device. */
static void ownership_marker(struct ibv_context *context)
{
    (void)context;
}

bool soft_owns(const struct ibv_device *device)
{
    return device->_ops._dummy2 == ownership_marker;
}

static int describe(int socket, uint32_t index, struct device_description *description)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE, .handle = index};
    struct reply reply;

    if (index < LIMIT_DEVICES && client_call(socket, &request, NULL, &reply, NULL) == 0) {
        *description = reply.device;
        return 0;
    }
    return -ENODEV;
}

int device_find(int socket, const char *name, struct device_description *description)
{
    for (int index = 0; describe(socket, index, description) == 0; index++) {
        if (strcmp(description->name, name) == 0)
            return index;
    }
    return -ENODEV;
}

static struct soft_device *find_or_add(uint32_t index, const struct device_description *description)
{
    struct soft_device *device = devices;

    while (device && strcmp(device->verbs.name, description->name) != 0)
        device = device->next;
    if (device)
        return device;

    device = calloc(1, sizeof(*device));
    if (!device)
        return NULL;

    struct ibv_device *verbs = &device->verbs;
    device->index = index;
    device->guid = description->guid;
    verbs->_ops._dummy2 = ownership_marker;
    verbs->node_type = IBV_NODE_CA;
    verbs->transport_type = IBV_TRANSPORT_IB;
    snprintf(verbs->name, sizeof(verbs->name), "%s", description->name);
    snprintf(verbs->dev_name, sizeof(verbs->dev_name), "uverbs%u", DEVICE_FIRST_INDEX + index);
    snprintf(verbs->dev_path, sizeof(verbs->dev_path), "/sys/class/infiniband_verbs/%s",
             verbs->dev_name);
    snprintf(verbs->ibdev_path, sizeof(verbs->ibdev_path), "/sys/class/infiniband/%s",
             description->name);
    device->next = devices;
    devices = device;
    return device;
}

int soft_list_devices(struct ibv_device **list)
{
    struct device_description description;
    struct reason reason;
    int socket = client_connect(&reason);
    int count = 0;

    if (socket < 0) {
        log_line("%s", reason.text);
        return is_shortage(socket) ? socket : 0;
    }
    process_lock();
    for (uint32_t index = 0; describe(socket, index, &description) == 0; index++) {
        struct soft_device *device = find_or_add(index, &description);

        if (device)
            list[count++] = &device->verbs;
    }
    process_unlock();
    close(socket);
    return count;
}

int soft_get_device_index(struct ibv_device *device)
{
    return DEVICE_FIRST_INDEX + (int)soft_device_of(device)->index;
}

__be64 soft_get_device_guid(struct ibv_device *device)
{
    return soft_device_of(device)->guid;
}
