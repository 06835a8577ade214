/*
 * A libFuzzer target for an export's control socket, and for the names that NBD clients ask for.
 * One export with the dram backend takes every input, and must not lose its page.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "../fuzz_input.h"
#include "../services/require.h"
#include "services/swap/export/export.h"

#define MARK UINT64_C(0x0123456789abcdef)

static struct swap_export swap = {
    .settings = {.is_dram = true,
                 .replicas = 1,
                 .partition_count = 2,
                 .partitions = {{{"", .weight = 1}, MIB}, {{"a", .weight = 1}, MIB}},
                 .tuning = DEFAULT_TUNING}};
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_size = sizeof(address);
static int listener;

static void open_export(void)
{
    static struct swap_state state;

    REQUIRE(state_create(&state, &swap.settings, &(struct reason){0}) == 0);
    state_remove(state.id);
    REQUIRE(export_open(&swap, &state, &(struct reason){0}) == 0);
    REQUIRE(store_write(&swap.store, swap.applications, &(uint64_t){MARK}, 0, 8) == 0);
    /* With no path, the kernel picks a name. */
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)) == 0 &&
            listen(listener, 1) == 0 &&
            getsockname(listener, (struct sockaddr *)&address, &address_size) == 0);
}

static json_t *handle_request(const struct control_request *request)
{
    return export_handle_request(&swap, request);
}

static void send_request(struct input *input)
{
    struct control_request request = {
        CONTROL_VERSION,    take(input, 1) % 2,
        take(input, 1) % 2, {2, {{"a", .weight = 2}, {"b", true, 1}}, {1, 2, 2}, {"", "/a/b"}},
        DEFAULT_TUNING,     {.name = "a", "/dev/nbd0", 1}};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    mutate(input, &request.app_table, offsetof(struct app_table, apps[2]));
    mutate(input, request.app_table.cgroups[1], 8);
    mutate(input, &request.tuning, sizeof(request.tuning));
    mutate(input, &request, sizeof(request));
    /* Make a string with no terminator. */
    memset((uint8_t *)&request + take(input, 2) % (sizeof(request) - UINT8_MAX), 'x',
           take(input, 1));
    REQUIRE(connect(fd, (struct sockaddr *)&address, address_size) == 0 &&
            send(fd, &request, sizeof(request), 0) == sizeof(request));
    control_serve(listener, handle_request);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const usual_names[] = {"", "@0", "@1", ("a" KERNEL_SUFFIX), KERNEL_SUFFIX};
    struct input input = {bytes, size};
    struct nbd_connection connection;
    char name[16] = "";
    uint64_t word = 0;

    if (!listener)
        open_export();
    stpcpy(name, usual_names[take(&input, 1) % ARRAY_SIZE(usual_names)]);
    mutate(&input, name, sizeof(name) - 1);

    bool is_connected = export_connect(&swap, name, &connection, &(struct reason){0}) == 0;
    send_request(&input);
    if (is_connected) {
        REQUIRE(store_read(&swap.store, connection_application(&connection, 0), &word, 0, 8) == 0 &&
                word == MARK);
        export_disconnect(&connection);
    }
    for (size_t i = 0; i < swap.settings.partition_count; i++) {
        struct control_request detach = {0};

        stpcpy(detach.attachment.device, swap.partitions[i].device);
        if (*detach.attachment.device)
            json_decref(handle_request(&detach));
    }
    REQUIRE(!export_is_attached(&swap));
    return 0;
}
