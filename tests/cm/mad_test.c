/* roce/mad.c. The expected bytes follow the specification's tables, and not the code. */
#include "base/util.h"
#include "roce/mad.h"
#include "unit/random.h"
#include "unit/unit.h"

#define BODY 24 /* The header's size. */
#define HEADER(attribute) 1, 7, 2, 3, [8] = 1, 2, 3, 4, 5, 6, 7, 8, [17] = (attribute)
#define SOURCE_BYTES 0xa1, 0xa2, 0xa3, 0xa4
#define DESTINATION_BYTES 0xb1, 0xb2, 0xb3, 0xb4
#define GUID_BYTES 0xc1, 0xc2, 0xc3, 0xc4, 0xc5, 0xc6, 0xc7, 0xc8
#define OPTIONS_BYTES [20] = 0xe1, 0xe2, 0xe3, 0xe4
#define SERVICE_BYTES 0, 0, 0, 0, 0x01, 0x06, 0x1c, 0x06
#define MAPPED(last) 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, (last)

static const struct cm_message sample = {
    .source = 0xa1a2a3a4,
    .destination = 0xb1b2b3b4,
    .destination_qpn = 0x717273,
    .transaction = 0x0102030405060708,
    .subject = CM_ABOUT_REP,
    .service = {.id = 0x01061c06,
                .gid = {MAPPED(2)},
                .transport = CM_UNRELIABLE,
                .caller_port = 0x8001},
    .parameters = {.gid = {MAPPED(1)},
                   .guid = 0xc1c2c3c4c5c6c7c8,
                   .qpn = 0x111213,
                   .psn = 0x212223,
                   .qkey = 0x31323334,
                   .ece_vendor = 0xd1d2d3,
                   .ece_options = 0xe1e2e3e4,
                   .responder_resources = 4,
                   .initiator_depth = 9,
                   .retry_count = 6,
                   .rnr_retry_count = 5,
                   .ack_timeout = 17,
                   .traffic_class = 0x68,
                   .mtu = IBV_MTU_1024,
                   .has_flow_control = true,
                   .has_srq = true},
    .private_data = {'p'},
};

/* Checks the encoding, and that parsing the expected bytes loses nothing. */
static void expect_bytes(enum cm_message_type type, enum cm_status status,
                         const uint8_t expected[MANAGEMENT_BYTES])
{
    struct cm_message message = sample;
    uint8_t bytes[MANAGEMENT_BYTES];

    message.type = type;
    message.status = status;
    mad_write(&message, bytes);
    assert_memory_equal(bytes, expected, sizeof(bytes));
    assert_true(mad_read(&message, expected));
    assert_int_equal(message.type, type);
    assert_int_equal(message.status, status);
    mad_write(&message, bytes);
    assert_memory_equal(bytes, expected, sizeof(bytes));
}

#define EXPECT(type, status, ...) \
    expect_bytes(type, status, (const uint8_t[MANAGEMENT_BYTES]){__VA_ARGS__})

// clang-format off
TEST(connection_is_set_up_by_the_standard_bytes)
{
    EXPECT(CM_REQ, 0, HEADER(0x10), OPTIONS_BYTES,
           [BODY] = SOURCE_BYTES, 0, 0xd1, 0xd2, 0xd3, SERVICE_BYTES, GUID_BYTES,
           [BODY + 32] = 0x11, 0x12, 0x13, 4,
           [BODY + 39] = 9,
           [BODY + 43] = 20 << 3 | 1 << 1 | 1, 0x21, 0x22, 0x23, 20 << 3 | 6,
           [BODY + 48] = 0xff, 0xff, 3 << 4 | 5, 15 << 4 | 1 << 3, 0xff, 0xff, 0xff, 0xff,
           [BODY + 56] = MAPPED(1), MAPPED(2),
           [BODY + 92] = 0x68, 64, 0, 17 << 3,
           [BODY + 140] = 0, 0x40, 0x80, 0x01,
           [BODY + 156] = 192, 0, 2, 1,
           [BODY + 172] = 192, 0, 2, 2, 'p');
    EXPECT(CM_MRA, 0, HEADER(0x11), [BODY] = SOURCE_BYTES, DESTINATION_BYTES, 1 << 6, 24 << 3);
    EXPECT(CM_REP, 0, HEADER(0x13), OPTIONS_BYTES,
           [BODY] = SOURCE_BYTES, DESTINATION_BYTES,
           [BODY + 12] = 0x11, 0x12, 0x13, 0xd1,
           [BODY + 19] = 0xd2, 0x21, 0x22, 0x23, 0xd3, 4, 9, 15 << 3 | 1, 5 << 5 | 1 << 4,
           [BODY + 28] = GUID_BYTES, 'p');
    EXPECT(CM_RTU, 0, HEADER(0x14), [BODY] = SOURCE_BYTES, DESTINATION_BYTES);
}

TEST(connection_is_refused_or_ended_by_the_standard_bytes)
{
    EXPECT(CM_REJ, CM_REJ_CONSUMER, HEADER(0x12),
           [BODY] = SOURCE_BYTES, DESTINATION_BYTES, 1 << 6, 0, 0, 28,
           [BODY + 84] = 'p');
    EXPECT(CM_REJ, CM_REJ_TIMEOUT, HEADER(0x12),
           [BODY] = SOURCE_BYTES, DESTINATION_BYTES, 1 << 6, 8 << 1, 0, 4, GUID_BYTES,
           [BODY + 84] = 'p');
    EXPECT(CM_REJ, CM_REJ_INVALID_MTU, HEADER(0x12),
           [BODY] = SOURCE_BYTES, DESTINATION_BYTES, 1 << 6, 1 << 1, 0, 26, 3 << 4,
           [BODY + 84] = 'p');
    EXPECT(CM_DREQ, 0, HEADER(0x15), [BODY] = SOURCE_BYTES, DESTINATION_BYTES, 0x71, 0x72, 0x73);
    EXPECT(CM_DREP, 0, HEADER(0x16), [BODY] = SOURCE_BYTES, DESTINATION_BYTES);
}

TEST(datagram_service_is_found_by_the_standard_bytes)
{
    EXPECT(CM_SIDR_REQ, 0, HEADER(0x17),
           [BODY] = SOURCE_BYTES, 0xff, 0xff, 0, 0, SERVICE_BYTES,
           [BODY + 16] = 0, 0x40, 0x80, 0x01,
           [BODY + 32] = 192, 0, 2, 1,
           [BODY + 48] = 192, 0, 2, 2, 'p');
    EXPECT(CM_SIDR_REP, CM_SIDR_REJECTED, HEADER(0x18), OPTIONS_BYTES,
           [BODY] = DESTINATION_BYTES, 2, 0, 0xd1, 0xd2, 0x11, 0x12, 0x13, 0xd3,
           [BODY + 12] = SERVICE_BYTES, 0x31, 0x32, 0x33, 0x34,
           [BODY + 96] = 'p');
}
// clang-format on

TEST(addresses_of_both_families_come_back)
{
    struct cm_message sent = sample, read;
    uint8_t bytes[MANAGEMENT_BYTES];

    sent.type = CM_REQ;
    for (int version = 4; version <= 6; version += 2) {
        mad_write(&sent, bytes);
        assert_int_equal(bytes[BODY + 141], version << 4);
        assert_true(mad_read(&read, bytes));
        assert_memory_equal(read.parameters.gid, sent.parameters.gid, sizeof(union ibv_gid));
        assert_memory_equal(read.service.gid, sent.service.gid, sizeof(union ibv_gid));
        assert_int_equal(read.service.id, sent.service.id);
        sent.parameters.gid[0] = sent.service.gid[0] = 0x20;
    }
}

TEST(foreign_datagrams_are_refused_and_foreign_services_are_nobodys)
{
    static const size_t refused[] = {0, 1, 2, 3, 16, 17};
    static const size_t nameless[] = {BODY + 8, BODY + 140, BODY + 141};
    struct cm_message sent = sample, read;
    uint8_t bytes[MANAGEMENT_BYTES];

    sent.type = CM_REQ;
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        mad_write(&sent, bytes);
        bytes[refused[i]] ^= 0x80;
        assert_false(mad_read(&read, bytes));
    }
    for (size_t i = 0; i < ARRAY_SIZE(nameless); i++) {
        mad_write(&sent, bytes);
        bytes[nameless[i]] ^= 0x80;
        assert_true(mad_read(&read, bytes));
        assert_int_equal(read.service.id, 0);
    }
    sent.type = CM_DREQ;
    sent.destination = 0;
    mad_write(&sent, bytes);
    assert_false(mad_read(&read, bytes));
}

TEST(random_bytes_read_the_same_when_written_again)
{
    struct random random = {1};

    for (int i = 0; i < 20000; i++) {
        uint8_t bytes[MANAGEMENT_BYTES], attribute = 0x10 + random_below(&random, 12);
        struct cm_message first, second;

        random_fill(&random, bytes, sizeof(bytes));
        assert_false(mad_read(&first, bytes));
        memcpy(bytes, (uint8_t[]){1, 7, 2, 3}, 4);
        memcpy(bytes + 16, (uint8_t[]){0, attribute}, 2);
        assert_int_equal(mad_read(&first, bytes), attribute <= 0x18);
        if (attribute > 0x18)
            continue;
        mad_write(&first, bytes);
        assert_true(mad_read(&second, bytes));
        assert_memory_equal(&first, &second, sizeof(first));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connection_is_set_up_by_the_standard_bytes),
        cmocka_unit_test(connection_is_refused_or_ended_by_the_standard_bytes),
        cmocka_unit_test(datagram_service_is_found_by_the_standard_bytes),
        cmocka_unit_test(addresses_of_both_families_come_back),
        cmocka_unit_test(foreign_datagrams_are_refused_and_foreign_services_are_nobodys),
        cmocka_unit_test(random_bytes_read_the_same_when_written_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
