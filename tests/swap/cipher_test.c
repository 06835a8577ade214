/* The page cipher, and a store whose chunks the test changes as a server could. */
#include <errno.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "services/swap/store/store.h"
#include "unit/unit.h"

#define PAGE SWAP_PAGE_BYTES
#define THREADS 4
#define WRITES_EACH 5000

static uint8_t plaintext[MIB], result[MIB];
static const uint8_t zeros[PAGE];
static struct reason reason;
static atomic_size_t allocations;

static void *count_malloc(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    allocations++;
    return malloc(size);
}

static void *count_realloc(void *memory, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    allocations++;
    return realloc(memory, size);
}

/* The cipher allocates with this function, unless it is built on OpenSSL. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
void *aligned_alloc(size_t alignment, size_t size)
{
    allocations++;
    return memalign(alignment, size);
}

TEST(each_export_has_a_key_of_its_own)
{
    struct page_key keys[2];

    page_key_draw(&keys[0]);
    page_key_draw(&keys[1]);

    struct page_ciphers *ours = page_ciphers_create(&keys[0], 2, &reason);
    struct page_ciphers *theirs = page_ciphers_create(&keys[1], 1, &reason);
    uint8_t ciphertext[PAGE];
    struct page_seal seal;

    assert_true(page_encrypt(&ours->each[0], plaintext, ciphertext, &seal));
    assert_true(page_decrypt(&ours->each[1], ciphertext, result, &seal));
    assert_memory_equal(result, plaintext, PAGE);
    assert_false(page_decrypt(theirs->each, ciphertext, result, &seal));
    assert_memory_equal(result, zeros, PAGE);
    page_ciphers_destroy(ours);
    page_ciphers_destroy(theirs);
}

static atomic_uchar nonce_uses[THREADS * WRITES_EACH];

static void *encrypt_many(void *cipher)
{
    uint8_t ciphertext[PAGE];
    struct page_seal seal;

    for (int i = 0; i < WRITES_EACH && page_encrypt(cipher, plaintext, ciphertext, &seal); i++)
        nonce_uses[seal.nonce % ARRAY_SIZE(nonce_uses)]++;
    return NULL;
}

TEST(no_two_writes_share_a_nonce)
{
    struct page_key key = {0};
    struct page_ciphers *ciphers = page_ciphers_create(&key, THREADS, &reason);
    uint8_t first[PAGE], later[PAGE];
    pthread_t threads[THREADS];
    struct page_seal seal;

    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, encrypt_many, &ciphers->each[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < ARRAY_SIZE(nonce_uses); i++)
        assert_int_equal(nonce_uses[i], 1);

    /* A busy export writes 2^32 pages within days. */
    assert_true(page_encrypt(ciphers->each, plaintext, first, &seal));
    key.nonces_used = seal.nonce + (UINT64_C(1) << 32);
    assert_true(page_encrypt(ciphers->each, plaintext, later, &seal));
    assert_memory_not_equal(first, later, PAGE);
    page_ciphers_destroy(ciphers);
}

TEST(a_successor_continues_the_nonces)
{
    struct page_key key = {0};
    uint8_t ciphertexts[2][PAGE];
    struct page_seal seal;

    for (size_t i = 0; i < 2; i++) {
        struct page_ciphers *ciphers = page_ciphers_create(&key, 1, &reason);

        assert_true(page_encrypt(ciphers->each, plaintext, ciphertexts[i], &seal));
        page_ciphers_destroy(ciphers);
    }
    assert_memory_not_equal(ciphertexts[0], ciphertexts[1], PAGE);
}

static struct swap_state saved;
static struct store store;
static struct application application;

/* Returns the chunk's ciphertext, as a server would hold it. */
static uint8_t *open_full_store(void)
{
    static const struct export_settings settings = {.is_dram = true,
                                                    .replicas = 1,
                                                    .partition_count = 1,
                                                    .partitions = {{.size_bytes = MIB}},
                                                    .tuning = DEFAULT_TUNING};

    memset(&store, 0, sizeof(store));
    memset(&application, 0, sizeof(application));
    assert_int_equal(state_create(&saved, &settings, &reason), 0);
    state_remove(saved.id);
    assert_int_equal(store_open(&store, &settings, &saved, &reason), 0);
    pthread_mutex_lock(&store.lock);
    scheduler_add(&store.traffic.scheduler, &application);
    pthread_mutex_unlock(&store.lock);
    assert_int_equal(store_write(&store, &application, plaintext, 0, MIB), 0);
    return (uint8_t *)store.chunks->grants->address;
}

static int close_store(void **state)
{
    (void)state;
    store_close(&store);
    state_close(&saved);
    return 0;
}

static int read_page(uint64_t page)
{
    int error = store_read(&store, &application, result, page * PAGE, PAGE);

    assert_memory_equal(result, error ? zeros : plaintext + page * PAGE, PAGE);
    return error;
}

TEST(a_prefetched_page_is_authenticated_too)
{
    uint8_t *chunk = open_full_store();

    chunk[21 * PAGE - 1] ^= 1;
    for (uint64_t page = 0; page < 40; page++)
        assert_int_equal(read_page(page), page == 20 ? -EIO : 0);
    assert_int_equal(application.prefetch_hits, 40 - 2 - 1); /* Two reads start the prefetch. */
}

TEST(a_write_to_part_of_a_changed_page_does_not_make_it_authentic)
{
    uint8_t *chunk = open_full_store();

    chunk[PAGE + 100] ^= 1;
    assert_int_equal(store_write(&store, &application, "new", PAGE, 3), -EIO);
    assert_int_equal(store_discard(&store, &application, PAGE, 3), -EIO);
    assert_int_equal(store_read(&store, &application, result, PAGE, 3), -EIO);
    assert_int_equal(store_write(&store, &application, plaintext + PAGE, PAGE, PAGE), 0);
    assert_int_equal(read_page(1), 0);
}

TEST(an_older_version_is_refused_even_after_a_discard)
{
    uint8_t *chunk = open_full_store(), older[PAGE];

    memcpy(older, chunk, PAGE);
    assert_int_equal(store_discard(&store, &application, 0, PAGE), 0);
    assert_int_equal(store_read(&store, &application, result, 0, PAGE), 0);
    assert_memory_equal(result, zeros, PAGE);
    assert_int_equal(store_write(&store, &application, zeros, 0, PAGE), 0);
    assert_memory_not_equal(chunk, zeros, PAGE);
    memcpy(chunk, older, PAGE);
    assert_int_equal(read_page(0), -EIO);
}

TEST(no_page_needs_an_allocation_or_leaves_plaintext_in_registered_memory)
{
    allocations = 0;

    uint8_t *chunk = open_full_store();
    const struct registered *buffers = &store.traffic.buffers;
    size_t at_start = allocations;

    assert_true(at_start > 0);
    assert_int_equal(store_write(&store, &application, plaintext + 9, 9, MIB - 99), 0);
    assert_int_equal(store_read(&store, &application, result, 7, MIB - 77), 0);
    assert_memory_equal(result, plaintext + 7, MIB - 77);
    chunk[0] ^= 1;
    for (uint64_t page = 0; page < MIB / PAGE; page++)
        assert_int_equal(read_page(page), page ? 0 : -EIO);
    assert_int_equal(allocations, at_start);
    assert_null(memmem(buffers->bytes, buffers->size, "a private text", strlen("a private text")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_export_has_a_key_of_its_own),
        cmocka_unit_test(no_two_writes_share_a_nonce),
        cmocka_unit_test(a_successor_continues_the_nonces),
        cmocka_unit_test_teardown(a_prefetched_page_is_authenticated_too, close_store),
        cmocka_unit_test_teardown(a_write_to_part_of_a_changed_page_does_not_make_it_authentic,
                                  close_store),
        cmocka_unit_test_teardown(an_older_version_is_refused_even_after_a_discard, close_store),
        cmocka_unit_test_teardown(
            no_page_needs_an_allocation_or_leaves_plaintext_in_registered_memory, close_store),
    };
    static const char text[] = "a private text";

    CRYPTO_set_mem_functions(count_malloc, count_realloc, NULL);
    for (size_t i = 0; i < sizeof(plaintext); i++)
        plaintext[i] = text[i % sizeof(text)];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
