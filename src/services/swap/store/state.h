/*
 * An export's state: all that a successor needs to find and authenticate the pages after the
 * export's process has died. The state is a System V shared memory segment, because SHM_LOCK is the
 * only way to keep memory out of swap while no process has the memory mapped.
 *
 * A process can be killed between any two instructions, so the state must be usable after every
 * store to it. state_order() separates the stores whose order matters.
 *
 * The layout is a stored format. Any change to it needs a new STATE_VERSION.
 */
#pragma once

#include "services/swap/config/settings.h"
#include "services/swap/store/page_cipher.h"

#define STATE_MAGIC "fv-swap"
#define STATE_VERSION 1
/* The upper half of the IPC key of every state. The lower half is random. */
#define STATE_KEY_PREFIX 0x6676

/* A job's pages lie within one extent. */
#define EXTENT_PAGES 16
#define EXTENT_BYTES (EXTENT_PAGES * SWAP_PAGE_BYTES)
#define REQUEST_JOBS 128
#define SAVED_CONFIG_BYTES (32 * KIB)

/* Every version of the state starts with this. */
struct state_label {
    char magic[8];
    uint32_t version, is_for_swap;
    uint64_t mount_namespace; /* The namespace in which `socket` is a path. */
    char socket[112];
};

/* The settings that a successor must repeat. Unused bytes are zero. */
struct state_shape {
    uint32_t is_dram, chunk_pages, chunk_count, unused;
    char servers[MAX_SERVERS][304];
    struct {
        char name[104];
        uint64_t size_bytes;
    } partitions[MAX_PARTITIONS];
};

struct saved_link {
    /*
     * The name under which the server keeps this export's chunks. It is random for each link, so
     * that no other export can claim the chunks, and one server cannot pose as this client to
     * another.
     */
    struct token client_name;
    uint64_t session; /* From the server's last welcome. Zero before the first. */
};

/* A partition that the kernel has attached. */
struct saved_attachment {
    uint32_t queues; /* The kernel's connections. Zero if the partition is not attached. */
    uint32_t device; /* The N of /dev/nbdN. */
    uint16_t cores[SWAP_CORES];
};

/*
 * A write over present pages destroys their old copies, and a kill can leave the new copies torn.
 * So the job first copies the write here, and a successor repeats the write.
 */
struct journal_entry {
    uint64_t base;  /* The extent's first page. */
    uint64_t pages; /* A bit for each page of the write. Zero if the entry is empty. */
    struct page_seal seals[EXTENT_PAGES];
    uint8_t ciphertext[EXTENT_PAGES][SWAP_PAGE_BYTES];
};

struct state_header {
    struct state_label label;
    struct state_shape shape;
    struct page_key key;
    uint64_t starts; /* The number of processes that have served from this state. */
    struct saved_link links[MAX_SERVERS];
    struct saved_attachment attachments[MAX_PARTITIONS];
    /* What `swap apply` has set. A change goes into the other copy, which then becomes current. */
    uint64_t current_config;
    uint8_t configs[2][SAVED_CONFIG_BYTES];
    struct journal_entry journal[REQUEST_JOBS];
};

static_assert(sizeof(struct state_header) == 8649552, "the layout is a stored format");

/* One process's mapping of a state. The tables follow the header in this order. */
struct swap_state {
    int id;
    struct state_header *header;
    struct page_seal *seals; /* For each page. */
    uint32_t *pages;         /* Each page's bits, which store.h defines. */
    uint32_t *holders;       /* For each chunk, a bit for each link that may have granted it. */
    uint8_t *dram;           /* The chunks themselves, with the dram backend. */
};

/* A killed process still completes the stores that it has executed, so the CPU needs no barrier. */
static inline void state_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* Each partition starts at a chunk's boundary. */
void state_describe_shape(const struct export_settings *settings, struct state_shape *shape);

/*
 * Creates and maps an empty state, which lasts until state_remove(). Returns 0, or a negative errno
 * with the cause.
 */
int state_create(struct swap_state *state, const struct export_settings *settings,
                 struct reason *reason);

/*
 * Maps the state `id`. Returns 0; -ENOENT if `id` is not a state that this user created; or another
 * negative errno with the cause. After -EPROTO, the state has another version, and only its label
 * may be read. Call state_close() either way.
 */
int state_open(struct swap_state *state, int id, struct reason *reason);
void state_close(struct swap_state *state);

/* The memory is freed when no process has it mapped any more. */
void state_remove(int id);

/* The number of mappings of the state in all processes. Zero if the state does not exist. */
uint64_t state_count_users(int id);
