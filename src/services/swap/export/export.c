#include "services/swap/export/export.h"

#include <errno.h>

#include "base/units.h"
#include "services/swap/export/nbd_device.h"

static void configure_application(struct swap_export *swap, struct application *application,
                                  const struct app_config *config)
{
    scheduler_configure(&swap->store.traffic.scheduler, application, config);
}

static void reset_partitions(struct swap_export *swap)
{
    for (uint32_t i = 0; i < swap->settings.partition_count; i++)
        configure_application(swap, &swap->applications[i], &swap->settings.partitions[i].config);
}

static struct partition *find_partition(struct swap_export *swap, const char *name, size_t length)
{
    for (uint32_t i = 0; i < swap->settings.partition_count; i++) {
        const char *own = swap->settings.partitions[i].config.name;

        if (strlen(own) == length && strncmp(own, name, length) == 0)
            return &swap->partitions[i];
    }
    return NULL;
}

void export_close(struct swap_export *swap)
{
    store_close(&swap->store);
    attribution_destroy(&swap->attribution);
}

int export_connect(struct swap_export *swap, const char *name, struct nbd_connection *connection,
                   struct reason *reason)
{
    const char *suffix = strchrnul(name, '@');
    uint64_t core;
    int error = 0;

    *connection = (struct nbd_connection){swap, find_partition(swap, name, suffix - name), -1, -1};
    if (!connection->partition)
        return reason_set(reason, -ENOENT, "there is no export of that name");
    if (strcmp(suffix, KERNEL_SUFFIX) == 0) {
        pthread_mutex_lock(&swap->store.lock);
        error = attachment_add_queue(connection, reason);
        pthread_mutex_unlock(&swap->store.lock);
    } else if (*suffix) {
        if (units_parse_count(suffix + 1, 0, SWAP_CORES - 1, &core))
            return reason_set(reason, -EINVAL, "a core's number must follow the @");
        connection->core = (int)core;
    }
    return error;
}

void export_disconnect(struct nbd_connection *connection)
{
    struct partition *partition = connection->partition;

    pthread_mutex_lock(&connection->swap->store.lock);
    if (connection->queue >= 0) {
        partition->is_open[connection->queue] = false;
        partition->open_queues--;
    }
    pthread_mutex_unlock(&connection->swap->store.lock);
}

struct application *connection_application(const struct nbd_connection *connection, uint64_t offset)
{
    struct swap_export *swap = connection->swap;
    const struct partition *partition = connection->partition;
    int core = connection->queue >= 0 ? partition->cores[connection->queue] : connection->core;
    bool is_shared = !*partition->settings->config.name;
    struct application *owner = NULL;

    if (is_shared && connection->queue >= 0 && swap->settings.charges_by_cgroup)
        owner = swap->by_label[labels_get(&swap->attribution.labels, offset / SWAP_PAGE_BYTES)];
    else if (is_shared && core >= 0)
        owner = swap->owners[core];
    return owner ? owner : &swap->applications[partition - swap->partitions];
}

void export_follow_cgroups(struct swap_export *swap, bool waits)
{
    const struct partition *shared = find_partition(swap, "", 0);

    if (!swap->settings.charges_by_cgroup)
        return;

    struct attribution_plan plan = {.app_table = swap->app_table};
    pthread_mutex_lock(&swap->store.lock);
    if (shared)
        memcpy(plan.device, shared->device, sizeof(plan.device));
    pthread_mutex_unlock(&swap->store.lock);
    attribution_update(&swap->attribution, &plan, waits);
}

bool export_is_attached(struct swap_export *swap)
{
    bool is_attached = false;

    pthread_mutex_lock(&swap->store.lock);
    for (uint32_t i = 0; i < swap->settings.partition_count; i++)
        is_attached |= swap->partitions[i].open_queues || *swap->partitions[i].device;
    pthread_mutex_unlock(&swap->store.lock);
    return is_attached;
}

/* Installs an application table. An entry with a partition's name configures that partition. */
static void apply_app_table(struct swap_export *swap, const struct app_table *app_table)
{
    swap->app_table = *app_table;
    reset_partitions(swap);
    for (uint32_t i = 0; i < APP_TABLE_SIZE; i++) {
        const struct app_config *config = i < app_table->count ? &app_table->apps[i] : NULL;
        struct partition *partition =
            config ? find_partition(swap, config->name, strlen(config->name)) : NULL;
        struct application *own = &swap->applications[MAX_PARTITIONS + i];

        if (!config || strcmp(own->config.name, config->name) != 0) {
            memset(own->pages, 0, sizeof(own->pages));
            own->prefetch_hits = 0;
            *own->config.name = '\0';
        }
        swap->by_label[1 + i] = partition ? &swap->applications[partition - swap->partitions] : own;
        if (config)
            configure_application(swap, swap->by_label[1 + i], config);
    }
    for (size_t i = 0; i < SWAP_CORES; i++)
        swap->owners[i] = swap->by_label[app_table->owners[i]];
}

static void note_attachment(struct swap_export *swap, const struct nbd_attachment *attachment)
{
    struct partition *partition = find_partition(swap, attachment->name, strlen(attachment->name));

    if (partition && partition->open_queues && attachment->queues &&
        nbd_device_parse(attachment->device, &(uint32_t){0}))
        attachment_save(swap, partition, attachment);
    for (uint32_t i = 0; !attachment->queues && i < swap->settings.partition_count; i++) {
        if (strcmp(swap->partitions[i].device, attachment->device) == 0)
            attachment_save(swap, &swap->partitions[i], attachment);
    }
}

static void apply_config(struct swap_export *swap, const struct control_request *request)
{
    if (request->has_app_table)
        apply_app_table(swap, &request->app_table);
    if (request->has_tuning) {
        tuner_set(&swap->store.traffic.tuner, &request->tuning);
        traffic_note_tuning(&swap->store);
    }
}

/*
 * The applied settings are saved as one request, which another CONTROL_VERSION ignores. `ahead` is
 * 0 for the current copy, and 1 for the next.
 */
static struct control_request *saved_config(struct state_header *header, uint64_t ahead)
{
    static_assert(sizeof(struct control_request) <= SAVED_CONFIG_BYTES, "the state has room");
    return (struct control_request *)header->configs[(header->current_config + ahead) % 2];
}

static void save_config(struct state_header *header, const struct control_request *request)
{
    const struct control_request *current = saved_config(header, 0);
    struct control_request *next = saved_config(header, 1);

    *next = *request;
    if (control_is_valid(current) && !request->has_app_table) {
        next->has_app_table = current->has_app_table;
        next->app_table = current->app_table;
    }
    if (control_is_valid(current) && !request->has_tuning) {
        next->has_tuning = current->has_tuning;
        next->tuning = current->tuning;
    }
    state_order();
    header->current_config++;
}

json_t *export_handle_request(struct swap_export *swap, const struct control_request *request)
{
    struct store *store = &swap->store;

    if (request->has_app_table || request->has_tuning)
        save_config(store->state->header, request);
    pthread_mutex_lock(&store->lock);
    apply_config(swap, request);
    if (*request->attachment.device)
        note_attachment(swap, &request->attachment);
    pthread_mutex_unlock(&store->lock);
    export_follow_cgroups(swap, request->has_app_table || request->attachment.queues);
    return export_describe(swap);
}

int export_open(struct swap_export *swap, struct swap_state *state, struct reason *reason)
{
    const struct export_settings *settings = &swap->settings;
    uint64_t offset = 0, chunk_bytes = state->header->shape.chunk_pages * SWAP_PAGE_BYTES;

    for (uint32_t i = 0; i < settings->partition_count; i++) {
        swap->partitions[i].settings = &settings->partitions[i];
        swap->partitions[i].offset = offset;
        offset += align_up(settings->partitions[i].size_bytes, chunk_bytes);
    }

    const struct partition *shared = find_partition(swap, "", 0);
    attribution_init(&swap->attribution,
                     shared ? shared->settings->size_bytes / SWAP_PAGE_BYTES : 0);

    int error = store_open(&swap->store, settings, state, reason);
    if (error)
        return error;
    pthread_mutex_lock(&swap->store.lock);
    for (size_t i = 0; i < ARRAY_SIZE(swap->applications); i++)
        scheduler_add(&swap->store.traffic.scheduler, &swap->applications[i]);
    reset_partitions(swap);
    for (uint32_t i = 0; i < settings->partition_count; i++)
        attachment_load(swap, &swap->partitions[i]);
    if (control_is_valid(saved_config(state->header, 0)))
        apply_config(swap, saved_config(state->header, 0));
    pthread_mutex_unlock(&swap->store.lock);
    return 0;
}
