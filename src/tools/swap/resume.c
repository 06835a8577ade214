/*
 * Finds the state that a dead export has left, or else creates a state. A symbolic link beside the
 * export's socket holds the state's id. A link's short text is in the inode, so on a tmpfs it
 * cannot be swapped out as a file's contents can.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "services/swap/export/nbd_device.h"
#include "tools/swap/tools.h"

#define LINK_SUFFIX ".fvstate"
/* A killed export's threads may still be running, until the kernel has unmapped its memory. */
#define EXIT_WAIT_NS (5 * SECOND)
#define EXIT_POLL_NS (5 * MILLISECOND)

struct link_path {
    char text[SOCKET_PATH_SIZE + sizeof(LINK_SUFFIX)];
};

static struct link_path link_of(const char *socket)
{
    struct link_path path;

    snprintf(path.text, sizeof(path.text), "%.*s" LINK_SUFFIX, (int)SOCKET_PATH_SIZE, socket);
    return path;
}

/* Returns the id; -ENOENT if there is no link; or another negative errno. */
static int read_link(const char *socket)
{
    char text[16] = "";
    uint64_t id;

    if (readlink(link_of(socket).text, text, sizeof(text) - 1) < 0)
        return -errno;
    return units_parse_count(text, 0, INT32_MAX, &id) ? -EINVAL : (int)id;
}

/* The link's own folder is compared, because two paths can name one socket. */
static bool is_state_of(const struct swap_state *state, const char *socket)
{
    struct stat own, other;

    return lstat(link_of(state->header->label.socket).text, &own) ||
           lstat(link_of(socket).text, &other) ||
           (own.st_dev == other.st_dev && own.st_ino == other.st_ino);
}

static bool is_used_by_kernel(const struct swap_state *state)
{
    for (size_t i = 0; i < MAX_PARTITIONS; i++) {
        const struct saved_attachment *attachment = &state->header->attachments[i];

        if (attachment->queues && nbd_device_find_state(attachment->device) == state->id)
            return true;
    }
    return false;
}

/*
 * Frees this user's states whose link has been deleted, and which no export can therefore resume.
 */
static void remove_orphans(void)
{
    struct shm_info limits;
    struct stat namespace = {0};
    int last = shmctl(0, SHM_INFO, (struct shmid_ds *)&limits);

    stat("/proc/self/ns/mnt", &namespace);
    for (int i = 0; i <= last; i++) {
        struct shmid_ds segment;
        struct swap_state state = {0};
        int id = shmctl(i, SHM_STAT, &segment);

        if (id >= 0 && !segment.shm_nattch && state_open(&state, id, &(struct reason){0}) == 0 &&
            state.header->label.mount_namespace == namespace.st_ino &&
            read_link(state.header->label.socket) == -ENOENT && !is_used_by_kernel(&state))
            state_remove(id);
        state_close(&state);
    }
}

static bool await_sole_use(const struct swap_state *state)
{
    for (uint64_t end_ns = clock_now_ns() + EXIT_WAIT_NS; state_count_users(state->id) > 1;
         clock_sleep(EXIT_POLL_NS)) {
        if (clock_now_ns() > end_ns)
            return false;
    }
    return true;
}

/* Leaves `old` closed if there is no predecessor. */
static int open_predecessor(const struct export_settings *settings, bool starts_empty,
                            struct swap_state *old, struct reason *reason)
{
    struct reason cause;
    int id = read_link(settings->socket);

    *old = (struct swap_state){0};
    if (id == -ENOENT)
        return 0;
    if (id < 0)
        return reason_set(reason, id, "'%s' is in use; give another --socket",
                          link_of(settings->socket).text);

    int error = state_open(old, id, &cause);
    if (error == -ENOENT || (old->header && !is_state_of(old, settings->socket))) {
        state_close(old); /* The link has outlasted a reboot. */
        return 0;
    }
    if (old->header && !await_sole_use(old))
        return reason_set(reason, -EBUSY, "'%s' is in use; give another --socket",
                          settings->socket);
    if (error == -EPROTO && starts_empty) {
        state_remove(id);
        state_close(old);
        return 0;
    }
    return error ? reason_set(reason, error,
                              "cannot resume the export that died at '%s': %.150s; to give up its "
                              "pages, add --start-empty",
                              settings->socket, cause.text)
                 : 0;
}

static const char *find_difference(const struct export_settings *settings,
                                   const struct state_header *old)
{
    struct state_shape shape;

    state_describe_shape(settings, &shape);
    if (shape.is_dram != old->shape.is_dram)
        return "another --backend";
    if (memcmp(shape.servers, old->shape.servers, sizeof(shape.servers)) != 0)
        return "another list of --server";
    if (memcmp(shape.partitions, old->shape.partitions, sizeof(shape.partitions)) != 0)
        return "another --size or --export";
    if (settings->is_for_swap != !!old->label.is_for_swap)
        return settings->is_for_swap ? "--not-for-swap" : "no --not-for-swap";
    return NULL;
}

/* Under the old names, the first connection to each server frees the old export's chunks there. */
static void inherit_names(struct state_header *new, const struct state_header *old)
{
    for (size_t i = 0; i < MAX_SERVERS; i++) {
        for (size_t j = 0; j < MAX_SERVERS; j++) {
            if (*new->shape.servers[i] && strcmp(new->shape.servers[i], old->shape.servers[j]) == 0)
                new->links[i].client_name = old->links[j].client_name;
        }
    }
}

static int create_state(const struct export_settings *settings, const struct swap_state *old,
                        struct swap_state *state, struct reason *reason)
{
    struct link_path link = link_of(settings->socket);
    char id[16];
    int error = state_create(state, settings, reason);

    if (error)
        return error;
    if (old->header) {
        inherit_names(state->header, old->header);
        state_remove(old->id);
    }
    snprintf(id, sizeof(id), "%d", state->id);
    unlink(link.text);
    if (symlink(id, link.text) == 0)
        return 0;
    error = reason_set(reason, -errno, "cannot create '%s': %s", link.text, strerror(errno));
    state_remove(state->id);
    return error;
}

int swap_take_state(const struct export_settings *settings, bool starts_empty,
                    struct swap_state *state)
{
    struct swap_state old;
    struct reason reason;

    remove_orphans();

    int error = open_predecessor(settings, starts_empty, &old, &reason);
    bool has_pages = !error && old.header && old.header->starts;
    const char *difference = has_pages ? find_difference(settings, old.header) : NULL;

    if (has_pages && !starts_empty && !difference) {
        *state = old;
        return 0;
    }
    if (has_pages && !starts_empty)
        error = reason_set(&reason, -EINVAL,
                           "the export that died at '%s' had %s; repeat its command to resume it, "
                           "or add --start-empty to give up its pages",
                           settings->socket, difference);
    else if (has_pages && is_used_by_kernel(&old))
        error = reason_set(&reason, -EBUSY,
                           "the kernel still uses the export that died at '%s'; resume it without "
                           "--start-empty, or run 'fairverbs swap detach DEVICE' first",
                           settings->socket);
    else if (!error)
        error = create_state(settings, &old, state, &reason);
    state_close(&old);
    if (error)
        log_line("%s", reason.text);
    return error;
}

void swap_drop_state(const struct export_settings *settings, struct swap_state *state)
{
    state_remove(state->id);
    state_close(state);
    if (read_link(settings->socket) == state->id)
        unlink(link_of(settings->socket).text);
}
