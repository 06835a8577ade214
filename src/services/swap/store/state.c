#include "services/swap/store/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#define TARGET_CHUNKS 1024
#define MAX_KEY_DRAWS 100

void state_describe_shape(const struct export_settings *settings, struct state_shape *shape)
{
    uint64_t size = 0;

    *shape = (struct state_shape){.is_dram = settings->is_dram};
    for (uint32_t i = 0; i < settings->server_count; i++)
        stpcpy(shape->servers[i], settings->servers[i].text);
    for (uint32_t i = 0; i < settings->partition_count; i++) {
        stpcpy(shape->partitions[i].name, settings->partitions[i].config.name);
        size += shape->partitions[i].size_bytes = settings->partitions[i].size_bytes;
    }

    uint64_t chunk_bytes =
        min_u64(round_up_power_of_two(size / TARGET_CHUNKS / MIN_CHUNK_BYTES) * MIN_CHUNK_BYTES,
                MAX_CHUNK_BYTES);
    shape->chunk_pages = chunk_bytes / SWAP_PAGE_BYTES;
    for (uint32_t i = 0; i < settings->partition_count; i++)
        shape->chunk_count += align_up(shape->partitions[i].size_bytes, chunk_bytes) / chunk_bytes;
}

static size_t count_pages(const struct state_shape *shape)
{
    return (size_t)shape->chunk_count * shape->chunk_pages;
}

/* The size of the header and the tables. */
static size_t table_bytes(const struct state_shape *shape)
{
    return align_up(sizeof(struct state_header) +
                        count_pages(shape) * (sizeof(struct page_seal) + sizeof(uint32_t)) +
                        shape->chunk_count * sizeof(uint32_t),
                    MIN_CHUNK_BYTES);
}

static size_t segment_bytes(const struct state_shape *shape)
{
    return table_bytes(shape) + (shape->is_dram ? count_pages(shape) * SWAP_PAGE_BYTES : 0);
}

static int map_segment(struct swap_state *state, struct reason *reason)
{
    void *bytes = shmat(state->id, NULL, 0);

    if (bytes == (void *)-1)
        return reason_set(reason, -errno, "cannot map the export's state: %s", strerror(errno));
    state->header = bytes;
    return 0;
}

static void find_tables(struct swap_state *state)
{
    const struct state_shape *shape = &state->header->shape;

    state->seals = (struct page_seal *)(state->header + 1);
    state->pages = (uint32_t *)(state->seals + count_pages(shape));
    state->holders = state->pages + count_pages(shape);
    state->dram = (uint8_t *)state->header + table_bytes(shape);
}

static int create_segment(size_t size)
{
    int id = -1;

    errno = EEXIST;
    for (int i = 0; id < 0 && errno == EEXIST && i < MAX_KEY_DRAWS; i++)
        id = shmget((key_t)(STATE_KEY_PREFIX << 16 | arc4random() >> 16), size,
                    IPC_CREAT | IPC_EXCL | SHM_NORESERVE | S_IRUSR | S_IWUSR);
    return id;
}

static void fill_header(struct state_header *header, const struct export_settings *settings,
                        const struct state_shape *shape)
{
    struct stat namespace = {0};

    stat("/proc/self/ns/mnt", &namespace);
    header->label = (struct state_label){STATE_MAGIC, STATE_VERSION, settings->is_for_swap,
                                         .mount_namespace = namespace.st_ino};
    stpcpy(header->label.socket, settings->socket);
    header->shape = *shape;
    page_key_draw(&header->key);
    for (size_t i = 0; i < MAX_SERVERS; i++)
        arc4random_buf(&header->links[i].client_name, sizeof(header->links[i].client_name));
}

int state_create(struct swap_state *state, const struct export_settings *settings,
                 struct reason *reason)
{
    struct state_shape shape;

    state_describe_shape(settings, &shape);
    *state = (struct swap_state){.id = create_segment(segment_bytes(&shape))};
    if (state->id < 0)
        return reason_set(reason, -errno,
                          "cannot create %zu MiB of shared memory: %s; see 'ipcs -lm'",
                          segment_bytes(&shape) >> 20, strerror(errno));

    int error = map_segment(state, reason);
    if (!error && settings->is_for_swap && shmctl(state->id, SHM_LOCK, NULL))
        error = reason_set(reason, -errno, "cannot lock the export's state: %s", strerror(errno));
    if (!error)
        fill_header(state->header, settings, &shape);
    /* The tables are populated at once, because swapping out must not need memory. */
    if (!error && madvise(state->header, table_bytes(&shape), MADV_POPULATE_WRITE))
        error = reason_set(reason, -ENOMEM, "no room for %zu MiB of tables: %s",
                           table_bytes(&shape) >> 20, strerror(errno));
    if (error) {
        state_remove(state->id);
        state_close(state);
        return error;
    }
    find_tables(state);
    return 0;
}

int state_open(struct swap_state *state, int id, struct reason *reason)
{
    struct shmid_ds segment;

    *state = (struct swap_state){.id = id};
    if (shmctl(id, IPC_STAT, &segment) || segment.shm_perm.cuid != geteuid() ||
        segment.shm_perm.__key >> 16 != STATE_KEY_PREFIX ||
        segment.shm_segsz < sizeof(struct state_label))
        return reason_set(reason, -ENOENT, "the export's state is gone");

    int error = map_segment(state, reason);
    if (error)
        return error;

    const struct state_label *label = &state->header->label;
    if (memcmp(label->magic, STATE_MAGIC, sizeof(label->magic)) != 0 ||
        !memchr(label->socket, '\0', SOCKET_PATH_SIZE))
        return reason_set(reason, -ENOENT, "the export's state is gone");
    if (label->version != STATE_VERSION || segment.shm_segsz < sizeof(*state->header) ||
        segment.shm_segsz != segment_bytes(&state->header->shape))
        return reason_set(reason, -EPROTO, "its state has format %u, and this release reads %d",
                          label->version, STATE_VERSION);
    find_tables(state);
    return 0;
}

void state_close(struct swap_state *state)
{
    if (state->header)
        shmdt(state->header);
    state->header = NULL;
}

void state_remove(int id)
{
    shmctl(id, IPC_RMID, NULL);
}

uint64_t state_count_users(int id)
{
    struct shmid_ds segment;

    return shmctl(id, IPC_STAT, &segment) ? 0 : segment.shm_nattch;
}
