/* Checks that neither tampered packets nor wrong keys can change a region or a buffer. */
#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cipher/entropy.h"
#include "services/rma_world.h"
#include "unit/unit.h"

#define SIZE 40

static void open_world(void)
{
    world_open(1, MIN_MTU_BYTES, (struct fv_rma_options){0});
}

static int run(struct fv_rma_grant grant, uint64_t offset, size_t size)
{
    world_submit(grant, offset, size);
    return (int)world_await().status;
}

/* Starts an operation, and keeps its packet of that kind from arriving. */
static struct seen intercept(uint32_t operation, enum rma_kind kind, size_t size)
{
    world.held_kinds = 1 << kind;
    world_submit(world_grant(operation), 0, size);
    fabric_run(&world.fabric, 20 * MICROSECOND);
    world.held_kinds = 1 << RMA_REFUSAL;
    return world_last(kind);
}

static void expect_no_bit_can_change(uint32_t operation, enum rma_kind kind)
{
    open_world();

    struct seen packet = intercept(operation, kind, operation == FV_RMA_REKEY ? 16 : SIZE);
    const struct fv_rma_stats *target = &world.target.core.stats;
    uint64_t served = target->served_reads + target->served_writes + target->served_rekeys;
    const struct fv_rma_stats *client = &world.client.core.stats;
    uint64_t sent = client->sent_packets;

    for (size_t bit = 0; bit < 8 * (size_t)packet.datagram.size; bit++) {
        packet.bytes[bit / 8] ^= 1 << bit % 8;
        world_inject(&packet);
        packet.bytes[bit / 8] ^= 1 << bit % 8;
    }
    assert_int_equal(target->served_reads + target->served_writes + target->served_rekeys, served);
    assert_int_equal(client->sent_packets - client->denied_requests, sent);
    assert_true(list_is_empty(&world.client.core.commands.completed));
    assert_true(kind == RMA_OUTCOME || world_is_untouched());
    for (size_t i = 0; i < SIZE; i++)
        assert_int_equal(world.buffer[i], POISON);

    world_inject(&packet);
    assert_int_equal(world_await().status, 0);
    world_close();
}

TEST(no_bit_of_any_packet_can_change)
{
    expect_no_bit_can_change(FV_RMA_READ, RMA_REQUEST);
    expect_no_bit_can_change(FV_RMA_READ, RMA_DATA);
    for (uint32_t operation = FV_RMA_WRITE; operation <= FV_RMA_REKEY; operation *= 2) {
        expect_no_bit_can_change(operation, RMA_REQUEST);
        expect_no_bit_can_change(operation, RMA_FETCH);
        expect_no_bit_can_change(operation, RMA_SUPPLY);
        expect_no_bit_can_change(operation, RMA_OUTCOME);
    }
}

static void replay(const struct seen *packets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        world_inject(&packets[i]);
        fabric_run(&world.fabric, 10 * MICROSECOND);
    }
}

TEST(a_replay_changes_nothing_even_after_a_restart)
{
    static struct seen packets[16];

    open_world();
    assert_int_equal(run(world_grant(FV_RMA_WRITE), 0, 500), 0);
    assert_int_equal(run(world_grant(FV_RMA_READ), 0, 500), 0);

    uint32_t count = world.seen_count;
    assert_int_equal(count, 6 + 4);
    memcpy(packets, world.seen, count * sizeof(*packets));
    pattern_fill(world.region, REGION_BYTES, REGION_SEED);
    memset(world.buffer, 0, 500);
    for (int round = 0; round < 3; round++) {
        /* Replay again while one of the client's commands waits in the same slot. */
        intercept(FV_RMA_READ, RMA_REQUEST, 500);
        replay(packets, count);
        assert_int_equal(world_await().status, -ETIMEDOUT);
        assert_true(world_is_untouched());
        assert_memory_equal(world.buffer, (uint8_t[500]){0}, 500);
        world_restart_target();
    }
    world_close();
}

TEST(a_replayed_rekey_brings_no_old_key_back)
{
    struct seen packets[4];

    open_world();
    for (uint8_t i = 0; i < 2; i++) {
        world.buffer[0] = i;
        assert_int_equal(run(world_grant(FV_RMA_REKEY), 0, sizeof(world.key)), 0);
        memcpy(&world.key, world.buffer, sizeof(world.key));
    }
    memcpy(packets, world.seen, sizeof(packets));
    replay(packets, ARRAY_SIZE(packets));
    assert_int_equal(run(world_grant(FV_RMA_READ), 0, SIZE), 0);
    world_close();
}

TEST(a_key_serves_one_client_one_operation_and_one_region)
{
    open_world();
    assert_int_equal(target_expose(&world.target.core.target, REGION + 1, world.region,
                                   REGION_BYTES, FV_RMA_READ, &world.key),
                     0);

    struct fv_rma_grant write = world_grant(FV_RMA_WRITE), wrong[7];
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        wrong[i] = write;
    wrong[0].key.bytes[15] ^= 1;
    wrong[1].key = world_grant(FV_RMA_READ).key;
    wrong[2].client++;
    wrong[3] = rma_node_derive(&world.other, &world.key, write);
    wrong[4].region = UINT32_MAX;
    wrong[5].operation = FV_RMA_REKEY;
    wrong[6].region++; /* The key is right, but this region does not allow the operation. */
    wrong[6] = rma_node_derive(&world.client, &world.key, wrong[6]);
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        assert_int_equal(run(write, 0, 0), 0); /* Puts the right key in the target's cache. */
        assert_int_equal(run(wrong[i], 0, sizeof(world.key)), -EACCES);
    }
    assert_int_equal(world_last(RMA_REFUSAL).datagram.size, world_last(RMA_REQUEST).datagram.size);
    assert_int_equal(run(write, REGION_BYTES - SIZE + 1, SIZE), -ERANGE);
    assert_int_equal(run(world_grant(FV_RMA_READ), UINT64_MAX - SIZE, SIZE), -ERANGE);
    assert_true(world_is_untouched());
    world_close();
}

TEST(a_stale_key_fails_even_in_the_middle_of_a_write)
{
    open_world();

    struct seen supply = intercept(FV_RMA_WRITE, RMA_SUPPLY, SIZE);
    assert_int_equal(run(world_grant(FV_RMA_REKEY), 0, sizeof(world.key)), 0);
    world_inject(&supply);
    assert_int_equal(world_await().status, -EACCES);
    world.held_kinds = 0;
    assert_int_equal(run(world_grant(FV_RMA_WRITE), 0, SIZE), -EACCES);

    memcpy(&world.key, world.buffer, sizeof(world.key));
    supply = intercept(FV_RMA_WRITE, RMA_SUPPLY, SIZE);
    assert_int_equal(target_withdraw(&world.target.core, REGION), 0);
    world_inject(&supply);
    assert_int_equal(world_await().status, -EACCES);
    assert_true(world_is_untouched());
    world_close();
}

TEST(a_forged_refusal_cannot_deny_a_write_that_was_made)
{
    open_world();

    struct seen outcome = intercept(FV_RMA_WRITE, RMA_OUTCOME, SIZE);
    struct seen refusal = world_last(RMA_REQUEST);

    refusal.header.kind = RMA_REFUSAL;
    refusal.to = outcome.to;
    refusal.datagram.from = outcome.datagram.from;
    world_inject(&refusal);
    assert_int_equal(world_await().status, -ECOMM);
    world_close();
}

TEST(no_sender_repeats_a_nonce)
{
    open_world();
    for (int round = 0; round < 3; round++) {
        assert_int_equal(run(world_grant(FV_RMA_WRITE), 0, 1000), 0);
        assert_int_equal(run(world_grant(FV_RMA_READ), 0, 1000), 0);
        world_restart_target();
    }
    for (uint32_t i = 0; i < world.seen_count; i++) {
        for (uint32_t j = 0; j < i; j++)
            assert_memory_not_equal(&world.seen[i].header.incarnation,
                                    &world.seen[j].header.incarnation, 16 + 8);
    }
    world_close();
}

/* A fork copies all of the simulation, as a snapshot would. This is the child's PID, or zero. */
static pid_t copy;

/* Makes the copy, whose region and buffer then change, as if another thread had written to them. */
static void take_snapshot(void)
{
    REQUIRE((copy = fork()) >= 0);
    if (!copy) {
        world.region[0]++;
        world.buffer[0]++;
    }
}

/* Ends the copy, and returns its latest packet of that kind. `shared` is a shared mapping. */
static struct seen end_copy(enum rma_kind kind, struct seen *shared)
{
    int status;

    if (!copy) {
        *shared = world_last(kind);
        _exit(0);
    }
    assert_true(waitpid(copy, &status, 0) == copy && status == 0);
    return *shared;
}

static bool draw_before_snapshot(uint64_t words[2])
{
    bool is_drawn = entropy_draw(words);

    world.target.core.ciphers.source.draw = world.client.core.ciphers.source.draw = entropy_draw;
    take_snapshot();
    return is_drawn;
}

/* Gets one packet with a payload from a sender, and the matching packet from the sender's copy. */
static void send_from_copies(enum rma_kind kind, bool is_after_draw, struct seen packets[2])
{
    struct seen *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool is_read = kind == RMA_DATA;
    uint32_t operation = is_read ? FV_RMA_READ : FV_RMA_WRITE;

    assert_ptr_not_equal(shared, MAP_FAILED);
    open_world();
    assert_int_equal(run(world_grant(operation), 0, SIZE), 0);

    struct seen trigger = intercept(operation, is_read ? RMA_REQUEST : RMA_FETCH, SIZE);
    if (is_after_draw)
        (is_read ? &world.target : &world.client)->core.ciphers.source.draw = draw_before_snapshot;
    else
        take_snapshot();
    world_inject(&trigger);
    REQUIRE(world_await().status == 0);
    packets[0] = world_last(kind);
    packets[1] = end_copy(kind, shared);
    munmap(shared, sizeof(*shared));
    world_close();
}

TEST(copies_of_a_sender_share_no_nonce)
{
    struct seen packets[2];

    for (enum rma_kind kind = RMA_SUPPLY; kind <= RMA_DATA; kind++) {
        send_from_copies(kind, false, packets);
        assert_memory_not_equal(&packets[0].header.incarnation, &packets[1].header.incarnation,
                                16 + 8);
    }
}

TEST(copies_that_are_made_after_a_draw_send_the_same_packet)
{
    struct seen packets[2];

    for (enum rma_kind kind = RMA_SUPPLY; kind <= RMA_DATA; kind++) {
        send_from_copies(kind, true, packets);
        assert_memory_equal(packets[0].bytes, packets[1].bytes, RMA_OVERHEAD_BYTES + SIZE);
    }
}

static bool fail_to_draw(uint64_t words[2])
{
    words[0] = words[1] = 0;
    return false;
}

TEST(nothing_is_sent_if_the_draw_fails)
{
    open_world();
    world.client.core.ciphers.source.draw = fail_to_draw;
    assert_int_equal(run(world_grant(FV_RMA_READ), 0, SIZE), -ETIMEDOUT);
    assert_int_equal(world.seen_count, 0);
    world_close();
}

static struct fv_rma_key standard_kdf(struct fv_rma_key key, char *label, void *context,
                                      size_t size)
{
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, "KBKDF", NULL);
    EVP_KDF_CTX *state = EVP_KDF_CTX_new(kdf);
    struct fv_rma_key derived;
    OSSL_PARAM settings[] = {OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_MAC, "CMAC", 0),
                             OSSL_PARAM_construct_utf8_string("cipher", "AES-128-CBC", 0),
                             OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, &key, sizeof(key)),
                             OSSL_PARAM_octet_string(OSSL_KDF_PARAM_SALT, label, strlen(label)),
                             OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, context, size),
                             OSSL_PARAM_END};

    assert_int_equal(EVP_KDF_derive(state, derived.bytes, sizeof(derived), settings), 1);
    EVP_KDF_CTX_free(state);
    EVP_KDF_free(kdf);
    return derived;
}

/* Follows docs/services/rma.md alone, and uses none of the library's code. */
TEST(a_packet_opens_as_the_manual_says)
{
    uint8_t binding[32] = {[15] = 1, [16] = 42, [24] = REGION, [28] = 1}, nonce[12] = {0},
            text[SIZE];
    EVP_CIPHER_CTX *gcm = EVP_CIPHER_CTX_new();
    int size;

    open_world();
    assert_int_equal(run(world_grant(FV_RMA_READ), 0, SIZE), 0);

    struct seen data = world_last(RMA_DATA);
    struct fv_rma_key key = standard_kdf(standard_kdf(world.key, "fvrma1c", binding, 32), "fvrma1t",
                                         data.bytes + 8, 16);
    memcpy(nonce, data.bytes + 24, 8);
    assert_true(EVP_DecryptInit_ex2(gcm, EVP_aes_128_gcm(), key.bytes, nonce, NULL) &&
                EVP_DecryptUpdate(gcm, NULL, &size, data.bytes, 64) &&
                EVP_DecryptUpdate(gcm, text, &size, data.bytes + 80, SIZE) &&
                EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_SET_TAG, 16, data.bytes + 64) &&
                EVP_DecryptFinal_ex(gcm, text, &size));
    assert_memory_equal(text, world.region, SIZE);
    assert_memory_not_equal(data.bytes + 80, world.region, SIZE);
    EVP_CIPHER_CTX_free(gcm);
    world_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_bit_of_any_packet_can_change),
        cmocka_unit_test(a_replay_changes_nothing_even_after_a_restart),
        cmocka_unit_test(a_replayed_rekey_brings_no_old_key_back),
        cmocka_unit_test(a_key_serves_one_client_one_operation_and_one_region),
        cmocka_unit_test(a_stale_key_fails_even_in_the_middle_of_a_write),
        cmocka_unit_test(a_forged_refusal_cannot_deny_a_write_that_was_made),
        cmocka_unit_test(no_sender_repeats_a_nonce),
        cmocka_unit_test(copies_of_a_sender_share_no_nonce),
        cmocka_unit_test(copies_that_are_made_after_a_draw_send_the_same_packet),
        cmocka_unit_test(nothing_is_sent_if_the_draw_fails),
        cmocka_unit_test(a_packet_opens_as_the_manual_says),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
