/*
 * The kernel's connections to a partition. An attachment is saved in the state, and lasts until the
 * device is detached. Meanwhile a thread replaces every connection that is missing, whether a
 * predecessor died with the connection or the kernel closed it after a timeout.
 */
#include <errno.h>
#include <stdio.h>

#include "services/swap/export/export.h"
#include "services/swap/export/nbd_device.h"

static struct saved_attachment *saved_of(struct swap_export *swap,
                                         const struct partition *partition)
{
    return &swap->store.state->header->attachments[partition - swap->partitions];
}

void attachment_load(struct swap_export *swap, struct partition *partition)
{
    const struct saved_attachment *saved = saved_of(swap, partition);

    *partition->device = '\0';
    if (saved->queues)
        snprintf(partition->device, sizeof(partition->device), NBD_DEVICE_PREFIX "%u",
                 saved->device);
    for (size_t i = 0; i < SWAP_CORES; i++)
        partition->cores[i] = saved->queues ? saved->cores[i] : i;
}

void attachment_save(struct swap_export *swap, struct partition *partition,
                     const struct nbd_attachment *attachment)
{
    struct saved_attachment *saved = saved_of(swap, partition);

    saved->queues = 0;
    state_order();
    nbd_device_parse(attachment->device, &saved->device);
    for (size_t i = 0; i < SWAP_CORES; i++)
        saved->cores[i] = attachment->cores[i] % SWAP_CORES;
    state_order();
    saved->queues = attachment->queues;
    attachment_load(swap, partition);
}

/* The kernel, too, gives a new connection to the first queue that has none. */
int attachment_add_queue(struct nbd_connection *connection, struct reason *reason)
{
    struct partition *partition = connection->partition;
    uint32_t queues = saved_of(connection->swap, partition)->queues;

    if (partition->open_queues >= (queues ? queues : SWAP_CORES))
        return reason_set(reason, -EBUSY, "that export is attached already");
    for (connection->queue = 0; partition->is_open[connection->queue];)
        connection->queue++;
    partition->is_open[connection->queue] = true;
    partition->open_queues++;
    return 0;
}

static void reconnect(struct swap_export *swap, struct partition *partition)
{
    struct store *store = &swap->store;
    struct nbd_target target = {swap->settings.socket, partition->settings->config.name,
                                store->state->id};
    const struct saved_attachment *saved = saved_of(swap, partition);
    struct reason reason;
    int error = 0;

    pthread_mutex_lock(&store->lock);

    uint32_t device = saved->device;
    for (uint32_t i = partition->open_queues; !error && i < saved->queues; i++) {
        pthread_mutex_unlock(&store->lock);
        error = nbd_device_reconnect(&target, device, &reason);
        pthread_mutex_lock(&store->lock);
    }
    if (error == -ENODEV && saved->device == device)
        attachment_save(swap, partition, &(struct nbd_attachment){0});
    pthread_mutex_unlock(&store->lock);
    if (error && error != -ENODEV)
        log_line("%s", reason.text);
}

void export_reconnect_kernel(struct swap_export *swap)
{
    for (uint32_t i = 0; i < swap->settings.partition_count; i++)
        reconnect(swap, &swap->partitions[i]);
}
