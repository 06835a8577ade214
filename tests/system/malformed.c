/*
 * Sends malformed requests to the test's own daemon. faults.sh then checks that no tenant was
 * harmed.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/gate_page.h"
#include "abi/pages.h"
#include "ipc/client.h"
#include "unit/random.h"
#include "unit/unit.h"

#define SEGMENT_SIZE MIB

static struct reason reason;
static struct reply reply;

static int connect_to_daemon(void)
{
    int socket = client_connect(&reason);

    if (socket < 0)
        fail_msg("%s", reason.text);
    return socket;
}

/* Unless `fd` is negative, it is sent with the request and then closed. */
static int call(int socket, struct request request, int fd)
{
    struct descriptors sent = {.fds = {fd}, .count = fd >= 0};
    int error = client_call(socket, &request, &sent, &reply, NULL);

    descriptors_close(&sent);
    return error;
}

static int memory_file(size_t size, unsigned flags)
{
    int fd = memfd_create("malformed", flags);

    assert_return_code(fd, errno);
    for (size_t i = 0; i < size; i += KIB)
        assert_int_equal(pwrite(fd, "", 1, i + KIB - 1), 1);
    return fd;
}

static int join(void)
{
    int socket = connect_to_daemon();

    assert_int_equal(client_join(socket, &(struct tenant_spec){.name = "malformed"}, &reason), 0);
    return socket;
}

static int open_context(void)
{
    int socket = join();
    int page = memory_file(sizeof(struct context_page), MFD_ALLOW_SEALING);

    assert_int_equal(call(socket, (struct request){.type = REQUEST_OPEN}, page), 0);
    return socket;
}

/* The daemon may reply with an error, or just close the connection. */
static void expect_refused(int socket)
{
    assert_true(message_receive(socket, &reply, sizeof(reply), NULL) || reply.error < 0);
    close(socket);
}

static int connect_without_greeting(void)
{
    struct folder folder;
    int client = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    assert_int_equal(folder_open(&folder, FOLDER_FIND, &reason), 0);

    struct sockaddr_un address = folder_socket_address(&folder);

    assert_return_code(connect(client, (struct sockaddr *)&address, sizeof(address)), errno);
    folder_close(&folder);
    return client;
}

TEST(a_file_that_is_no_namespace_is_not_kept_and_gives_no_rights)
{
    struct greeting greeting = {PROTOCOL_MAGIC, PROTOCOL_VERSION};
    int client = connect_without_greeting(), ends[2];
    char byte;

    assert_return_code(pipe2(ends, O_NONBLOCK), errno);
    assert_int_equal(
        message_send(client, &greeting, sizeof(greeting), &(struct descriptors){{ends[1]}, 1}), 0);
    close(ends[1]);
    assert_int_equal(message_receive(client, &greeting, sizeof(greeting), NULL), 0);
    assert_int_equal(message_receive(client, &reply, sizeof(reply), NULL), 0);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    assert_int_equal(call(client, (struct request){.type = REQUEST_LIST_RULES}, -1), -EPERM);
    close(ends[0]);
    close(client);
}

TEST(another_version_is_told_ours_and_dismissed)
{
    struct greeting greeting = {PROTOCOL_MAGIC, PROTOCOL_VERSION + 1};
    int client = connect_without_greeting();

    assert_int_equal(message_send(client, &greeting, sizeof(greeting), NULL), 0);
    assert_int_equal(message_receive(client, &greeting, sizeof(greeting), NULL), 0);
    assert_int_equal(greeting.version, PROTOCOL_VERSION);
    assert_int_equal(call(client, (struct request){.type = REQUEST_STATUS}, -1), -ECONNRESET);
    close(client);
}

TEST(messages_of_another_size_are_refused)
{
    static const size_t sizes[] = {0, 1, sizeof(struct request) - 1, sizeof(struct request) + 1,
                                   64 * KIB};
    static const uint8_t zeros[64 * KIB];

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        struct descriptors passed = {.fds = {memory_file(0, 0)}, .count = 1};
        int socket = open_context();

        assert_int_equal(message_send(socket, zeros, sizes[i], &passed), 0);
        descriptors_close(&passed);
        expect_refused(socket);
    }
}

static void expect_call_refused(int socket, struct request request, int fd)
{
    if (call(socket, request, fd) >= 0)
        fail_msg("a request of type %u was accepted", request.type);
    close(socket);
}

TEST(requests_out_of_turn_are_refused)
{
    for (uint32_t type = REQUEST_SHARE; type < REQUEST_COUNT; type++) {
        expect_call_refused(connect_to_daemon(), (struct request){.type = type}, -1);
        expect_call_refused(join(), (struct request){.type = type}, -1);
    }
    expect_call_refused(open_context(), (struct request){.type = REQUEST_COUNT}, -1);
    expect_call_refused(open_context(), (struct request){.type = UINT32_MAX}, -1);
    expect_call_refused(open_context(), (struct request){.type = REQUEST_OPEN},
                        memory_file(sizeof(struct context_page), MFD_ALLOW_SEALING));
}

TEST(bad_tenants_and_devices_are_refused)
{
    struct request request = {.type = REQUEST_JOIN, .join = {"heavy", .weight = UINT32_MAX}};

    expect_call_refused(connect_to_daemon(), request, -1);
    request.join.weight = 1;
    memset(request.join.name, 'x', sizeof(request.join.name));
    expect_call_refused(connect_to_daemon(), request, -1);
    expect_call_refused(join(), (struct request){.type = REQUEST_OPEN, .handle = LIMIT_DEVICES},
                        memory_file(sizeof(struct context_page), MFD_ALLOW_SEALING));
}

static void expect_only_sound_memory_taken(int (*prepare)(void), struct request request,
                                           size_t size)
{
    int holes = memory_file(0, MFD_ALLOW_SEALING);

    assert_return_code(ftruncate(holes, size), errno);
    expect_call_refused(prepare(), request, holes);
    expect_call_refused(prepare(), request, -1);
    expect_call_refused(prepare(), request, open("/dev/null", O_RDWR));
    expect_call_refused(prepare(), request, memory_file(size, 0));
    expect_call_refused(prepare(), request, memory_file(size / 2, MFD_ALLOW_SEALING));

    int socket = prepare();

    assert_int_equal(call(socket, request, memory_file(size, MFD_ALLOW_SEALING)), 0);
    close(socket);
}

TEST(memory_that_could_fault_is_refused)
{
    struct request share = {.type = REQUEST_SHARE, .share.size = SEGMENT_SIZE};

    expect_only_sound_memory_taken(join, (struct request){.type = REQUEST_OPEN},
                                   sizeof(struct context_page));
    expect_only_sound_memory_taken(open_context, share, SEGMENT_SIZE);
}

static const struct request gate_on_fv0 = {.type = REQUEST_GATE, .gate = {"fv0", 1}};

static int gate_memory(void)
{
    return memory_file(getpagesize(), MFD_ALLOW_SEALING);
}

TEST(bad_gates_are_refused)
{
    static const struct gate_request gates[] = {
        {"fv0", 0, .is_real = false}, {"fv0", 2, .is_real = false}, {"fv1", 1, .is_real = false},
        {"fv0", 1, .is_real = true},  {"", 1, .is_real = true},     {"..", 1, .is_real = true},
        {"a/b", 1, .is_real = true},
    };
    struct request request = gate_on_fv0;

    for (size_t i = 0; i < ARRAY_SIZE(gates); i++) {
        request.gate = gates[i];
        expect_call_refused(join(), request, gate_memory());
    }
    memset(&request.gate, 'x', sizeof(request.gate));
    expect_call_refused(join(), request, gate_memory());
    expect_call_refused(connect_to_daemon(), gate_on_fv0, gate_memory());
    expect_call_refused(join(), (struct request){.type = REQUEST_GOVERN}, -1);
    expect_only_sound_memory_taken(join, gate_on_fv0, getpagesize());

    int socket = join();

    assert_int_equal(call(socket, gate_on_fv0, gate_memory()), 0);
    expect_call_refused(socket, gate_on_fv0, gate_memory());
}

TEST(a_gate_is_governed_whatever_its_page_holds)
{
    struct random random = {1};
    int socket = join();
    int fd = gate_memory();
    struct gate_page *page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    assert_ptr_not_equal(page, MAP_FAILED);
    assert_int_equal(call(socket, gate_on_fv0, fd), 0);
    assert_int_not_equal(page->policy.epoch, 0);
    for (int i = 0; i < 1000; i++) {
        uint64_t epoch = page->policy.epoch;

        for (size_t byte = 0; byte < sizeof(page->report); byte++)
            ((uint8_t *)&page->report)[byte] = random_next(&random);
        assert_int_equal(call(socket, (struct request){.type = REQUEST_GOVERN}, -1), 0);
        assert_int_not_equal(page->policy.epoch, epoch);
    }
    munmap(page, sizeof(*page));
    close(socket);
}

/* Most fields are zeros and small numbers, which name real objects and so pass the first checks. */
static struct request random_request(struct random *random)
{
    static const uint32_t edges[] = {1, 1, 1, 2, 3, 64, 4096, SEGMENT_SIZE, INT32_MAX, UINT32_MAX};
    uint32_t words[sizeof(struct request) / sizeof(uint32_t)] = {0};
    struct request request;

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        uint64_t choice = random_below(random, 20);

        if (choice == 0)
            words[i] = random_next(random);
        else if (choice < 7)
            words[i] = edges[random_below(random, ARRAY_SIZE(edges))];
    }
    memcpy(&request, words, sizeof(request));
    request.type = REQUEST_SHARE + random_below(random, REQUEST_COUNT - REQUEST_SHARE);
    /* So many fields must be right at once that chance alone would seldom make a QP. */
    if (request.type == REQUEST_CREATE_QP && random_below(random, 2)) {
        request.create_qp.type = IBV_QPT_RC + random_below(random, 3);
        request.create_qp.srq = random_below(random, 2) ? NO_HANDLE : 0;
        request.create_qp.pd = request.create_qp.send_cq = request.create_qp.receive_cq = 0;
    }
    return request;
}

/*
 * Creates a PD, a CQ and a QP. The QP keeps the first segment, the PD and the CQ in use until a
 * random request destroys it.
 */
static void create_base_objects(int socket)
{
    const struct request requests[] = {
        {.type = REQUEST_ALLOC_PD},
        {.type = REQUEST_CREATE_CQ, .create_cq = {.depth = 1, .channel = NO_HANDLE}},
        {.type = REQUEST_CREATE_QP, .create_qp = {.srq = NO_HANDLE, .type = IBV_QPT_UD}},
    };

    assert_int_equal(call(socket, (struct request){.type = REQUEST_ADD_BOUNCE},
                          memory_file(LARGE_BOUNCE_BYTES, MFD_ALLOW_SEALING)),
                     0);
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        assert_int_equal(call(socket, requests[i], -1), 0);
}

TEST(random_requests_are_answered)
{
    struct request share = {.type = REQUEST_SHARE, .share.size = SEGMENT_SIZE};
    unsigned accepted[REQUEST_COUNT] = {0};

    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct random random = {seed};
        int socket = open_context();

        assert_int_equal(call(socket, share, memory_file(SEGMENT_SIZE, MFD_ALLOW_SEALING)), 0);
        create_base_objects(socket);
        for (int i = 0; i < 1000; i++) {
            struct request request = random_request(&random);
            int fd = request.type == REQUEST_SHARE ? memory_file(4 * KIB, MFD_ALLOW_SEALING) : -1;
            int error = call(socket, request, fd);

            if (error == -ECONNRESET || error > 0)
                fail_msg("request %d of seed %d ended with %d", i, (int)seed, error);
            accepted[request.type] += error == 0;
        }
        close(socket);
    }
    /* Without these objects, the requests that need them were never really tested. */
    assert_true(accepted[REQUEST_REGISTER_MR] > 0 && accepted[REQUEST_CREATE_QP] > 0);
    assert_true(accepted[REQUEST_CREATE_SRQ] > 0 && accepted[REQUEST_ALLOC_MW] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_is_no_namespace_is_not_kept_and_gives_no_rights),
        cmocka_unit_test(another_version_is_told_ours_and_dismissed),
        cmocka_unit_test(messages_of_another_size_are_refused),
        cmocka_unit_test(requests_out_of_turn_are_refused),
        cmocka_unit_test(bad_tenants_and_devices_are_refused),
        cmocka_unit_test(memory_that_could_fault_is_refused),
        cmocka_unit_test(bad_gates_are_refused),
        cmocka_unit_test(a_gate_is_governed_whatever_its_page_holds),
        cmocka_unit_test(random_requests_are_answered),
    };

    if (!getenv(FOLDER_VARIABLE)) {
        log_line("set " FOLDER_VARIABLE " to the folder of a daemon that is there to be tested");
        return EXIT_FAILURE;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
