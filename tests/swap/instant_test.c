/*
 * Single-steps a process that writes and discards. After every instruction that has changed the
 * state, a new store takes up a copy of the state, as if the process had been killed there.
 */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "services/swap/store/store.h"
#include "unit/unit.h"

#define PAGE SWAP_PAGE_BYTES
#define PAGES 3

static const struct export_settings settings = {.is_dram = true,
                                                .replicas = 1,
                                                .partition_count = 1,
                                                .partitions = {{.size_bytes = MIB}},
                                                .tuning = DEFAULT_TUNING};
static struct store store;
static struct application application;
static struct reason reason;
static uint8_t old[PAGES * PAGE], new[PAGES * PAGE];

/* The parts of a state that one thread's requests to the first pages can change. */
struct snapshot {
    uint8_t key[sizeof(struct page_key)];
    struct page_seal seals[PAGES];
    uint32_t pages[PAGES], holders;
    uint8_t entry[offsetof(struct journal_entry, ciphertext[PAGES])], dram[PAGES * PAGE];
};

static void transfer(void *in_state, void *in_snapshot, size_t size, bool is_saving)
{
    memcpy(is_saving ? in_snapshot : in_state, is_saving ? in_state : in_snapshot, size);
}

static void save_or_restore(struct swap_state *state, struct snapshot *snapshot, bool is_saving)
{
    transfer(&state->header->key, snapshot->key, sizeof(snapshot->key), is_saving);
    transfer(state->seals, snapshot->seals, sizeof(snapshot->seals), is_saving);
    transfer(state->pages, snapshot->pages, sizeof(snapshot->pages), is_saving);
    transfer(state->holders, &snapshot->holders, sizeof(snapshot->holders), is_saving);
    transfer(&state->header->journal[REQUEST_JOBS - 1], snapshot->entry, sizeof(snapshot->entry),
             is_saving);
    transfer(state->dram, snapshot->dram, sizeof(snapshot->dram), is_saving);
}

static void create_state(struct swap_state *state)
{
    assert_int_equal(state_create(state, &settings, &reason), 0);
    state_remove(state->id);
}

static bool open_store(struct swap_state *state)
{
    if (store_open(&store, &settings, state, &reason))
        return false;
    pthread_mutex_lock(&store.lock);
    scheduler_add(&store.traffic.scheduler, &application);
    pthread_mutex_unlock(&store.lock);
    return true;
}

/* Returns the number of pages that a successor finds new. Every other page must be old. */
static int recover(struct swap_state *copy, struct snapshot *snapshot)
{
    int status, count = 0;

    save_or_restore(copy, snapshot, false);
    copy->header->starts = 1;
    if (fork() == 0) {
        uint8_t found[PAGES * PAGE];

        if (!open_store(copy) || store_read(&store, &application, found, 0, sizeof(found)))
            _exit(PAGES + 1);
        for (size_t at = 0; at < sizeof(found); at += PAGE) {
            if (memcmp(found + at, old + at, PAGE) != 0)
                count += memcmp(found + at, new + at, PAGE) == 0 ? 1 : PAGES + 2;
        }
        _exit(count);
    }
    assert_true(wait(&status) > 0 && WIFEXITED(status));
    assert_in_range(WEXITSTATUS(status), 0, PAGES);
    return WEXITSTATUS(status);
}

/* The copying of a page makes thousands of alike states, of which every 1500th byte is tried. */
static bool is_worth_trying(const struct snapshot *now, const struct snapshot *tried)
{
    size_t small = offsetof(struct snapshot, entry) + offsetof(struct journal_entry, ciphertext);
    size_t changed = 0;

    if (memcmp(now, tried, small) != 0)
        return true;
    for (size_t i = small; i < sizeof(*now); i++)
        changed += ((const uint8_t *)now)[i] != ((const uint8_t *)tried)[i];
    return changed >= 1500;
}

static void run_traced(struct swap_state *state, bool is_present, uint64_t offset, bool is_discard)
{
    if (!open_store(state) ||
        (is_present && store_write(&store, &application, old, 0, sizeof(old))))
        _exit(1);
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
        _exit(77);
    raise(SIGSTOP);
    _exit(is_discard
              ? -store_discard(&store, &application, offset, sizeof(new) - offset)
              : -store_write(&store, &application, new + offset, offset, sizeof(new) - offset));
}

static void try_every_instant(bool is_present, uint64_t offset, bool is_discard)
{
    static struct snapshot now, last, tried;
    struct swap_state state, copy;
    int status, instants = 0, new_pages = 0;

    memset(old, is_present ? 'o' : 0, sizeof(old));
    memcpy(new, old, offset);
    memset(new + offset, is_discard ? 0 : 'n', sizeof(new) - offset);
    create_state(&state);
    create_state(&copy);

    pid_t child = fork();
    if (child == 0)
        run_traced(&state, is_present, offset, is_discard);
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        save_or_restore(&state, &now, true);
        if (memcmp(&now, &last, sizeof(now)) != 0 && is_worth_trying(&now, &tried)) {
            new_pages = recover(&copy, &now);
            tried = now;
            instants++;
        }
        last = now;
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
    }
    if (WEXITSTATUS(status) == 77)
        skip();
    assert_int_equal(status, 0);
    assert_int_equal(new_pages, PAGES);
    assert_true(instants > 3 * PAGES);
    state_close(&state);
    state_close(&copy);
}

TEST(a_first_write_leaves_each_page_empty_or_new)
{
    try_every_instant(false, 0, false);
}

TEST(an_overwrite_leaves_each_page_old_or_new)
{
    try_every_instant(true, 100, false);
}

TEST(a_discard_leaves_each_page_old_or_empty)
{
    try_every_instant(true, 100, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_first_write_leaves_each_page_empty_or_new),
        cmocka_unit_test(an_overwrite_leaves_each_page_old_or_new),
        cmocka_unit_test(a_discard_leaves_each_page_old_or_empty),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
