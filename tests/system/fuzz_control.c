/*
 * A libFuzzer target for the control socket, rdma_cm's channels and its datagrams. A whole daemon
 * runs in this process, on loopback. An input is good requests with small changes, on a few
 * connections. Each must be answered, and once they close nothing may be left.
 */
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/capture.h"
#include "abi/cm_protocol.h"
#include "abi/gate_page.h"
#include "abi/transport.h"
#include "fuzz_input.h"
#include "host/daemon/daemon.h"
#include "ipc/client.h"
#include "ipc/document.h"
#include "params/qos.h"
#include "roce/icrc.h"
#include "roce/mad.h"
#include "services/require.h"

#define CONNECTIONS 4
#define SEGMENT_BYTES (64 * KIB)
#define MOST_ORDERS 8
#define CM_PORT 7471

struct connection {
    int socket; /* Zero: not yet made. */
    bool is_channel;
    uint32_t id; /* The latest of rdma_cm's. */
};

static struct input input;
static struct connection connections[CONNECTIONS];
static struct request orders[MOST_ORDERS]; /* They would outlast their input. */
static uint32_t order_count;
static uint32_t xrc_receiver; /* The number of the latest XRC receive QP. */
static struct reason reason;
static struct reply reply;

static char folder[] = "/tmp/fairverbs-fuzz.XXXXXX", intent[512];
static struct settings settings;
static pthread_t daemon_thread;
static int operator, peer_socket;
static struct sockaddr_in here, peer;
static struct cm_message heard;

static int filled_file(size_t size)
{
    static const uint8_t zeros[2 * MIB];
    int fd = memfd_create("fuzzed", MFD_ALLOW_SEALING);

    REQUIRE(write(fd, zeros, size) == (ssize_t)size);
    return fd;
}

static int file_for(const struct request *request)
{
    static const char question[] = "{\"from\": \"x\", \"to\": \"y\"}";
    const char *text = request->network.action == NETWORK_TRACE ? question : intent;

    if (request->type == REQUEST_NETWORK)
        return document_pack(text, strlen(text), &reason);
    if (request->type == REQUEST_OPEN)
        return filled_file(sizeof(struct context_page));
    if (request->type == REQUEST_OPEN_XRCD && request->handle % 2 == 0)
        return open(folder, O_RDONLY);
    if (request->type == REQUEST_ADD_BOUNCE)
        return filled_file(LARGE_BOUNCE_BYTES);
    return request->type == REQUEST_SHARE || request->type == REQUEST_GATE ||
                   request->type == REQUEST_CAPTURE
               ? filled_file(SEGMENT_BYTES)
               : -1;
}

static int call(int socket, struct request request)
{
    int fd = file_for(&request);
    struct descriptors sent = {{fd}, fd >= 0}, received = {0};
    int error = client_call(socket, &request, &sent, &reply, &received);
    uint32_t rows = request.type == REQUEST_LIST_ACCOUNTS || request.type == REQUEST_LIST_TENANTS
                        ? reply.number
                        : 0;

    REQUIRE(error != -ECONNRESET && error <= 0);
    if (!error && request.type == REQUEST_CREATE_XRC_RECEIVER)
        xrc_receiver = reply.number;
    while (!error && rows--)
        REQUIRE(!message_receive(socket, &(struct terms_row){0}, sizeof(struct terms_row), NULL));
    if (!error && request.type == REQUEST_LIST_OBJECTS && reply.number) {
        static struct inventory_row objects[INVENTORY_MAX_ROWS];

        REQUIRE(reply.number <= INVENTORY_MAX_ROWS &&
                !message_receive(socket, objects, reply.number * sizeof(*objects), NULL));
    }
    descriptors_close(&sent);
    descriptors_close(&received);
    return error;
}

static struct modify_qp_request good_change(uint32_t variant)
{
    static const uint32_t masks[] = {
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
            IBV_QP_MIN_RNR_TIMER,
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
            IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT + variant % 6,
                                     .path_mtu = IBV_MTU_1024,
                                     .port_num = 1,
                                     .ah_attr = {.is_global = true, .port_num = 1}};

    attributes.ah_attr.grh.dgid = gid_from_ipv4((variant & 8 ? here : peer).sin_addr.s_addr);
    return (struct modify_qp_request){attributes,
                                      IBV_QP_STATE | (variant % 6 < 3 ? masks[variant % 6] : 0), 0};
}

/* The objects that it names are the first of their kinds. */
static struct request good_request(uint32_t type, uint32_t variant)
{
    struct location place = {0, variant % 8 * 8 * KIB};
    struct terms terms = {0};

    terms_set(&terms, variant % TERM_COUNT, 1 + variant / TERM_COUNT);

    const struct request all[REQUEST_COUNT] = {
        [REQUEST_JOIN] = {.join.name = "t"},
        [REQUEST_START_RUN] = {.join = {"t", .run_id = variant % 2, 2}},
        [REQUEST_GATE] = {.gate = {"fv1", 1, false}},
        [REQUEST_FAULT] = {.fault = {"t", .fault = {variant % FAULT_ACTION_COUNT,
                                                    .trigger.chance = FAULT_ALWAYS}}},
        [REQUEST_CAPTURE] = {.capture.snap_bytes = 64},
        [REQUEST_ASSUME_ACCOUNT] = {.terms.account = "ann"},
        [REQUEST_SET_ACCOUNT] = {.terms = {"ann", .terms = terms}},
        [REQUEST_SET_TENANT] = {.terms = {"ann", "t", terms}},
        [REQUEST_REMOVE_ACCOUNT] = {.terms.account = "ann"},
        [REQUEST_REMOVE_TENANT] = {.terms = {.account = "ann", .tenant = "t"}},
        [REQUEST_QOS] = {.qos.edit = {variant % 64, .values = qos_default()}},
        [REQUEST_SHARE] = {.share = {.size = SEGMENT_BYTES, .address = MIB}},
        [REQUEST_REGISTER_MR] = {.register_mr = {.address = MIB,
                                                 .iova = MIB,
                                                 .size = SEGMENT_BYTES,
                                                 .access = IBV_ACCESS_LOCAL_WRITE}},
        [REQUEST_REREGISTER_MR] = {.register_mr = {.address = MIB, .size = KIB}},
        [REQUEST_CREATE_CQ] = {.create_cq = {place, 4, variant & 8 ? 0 : NO_HANDLE, false}},
        [REQUEST_GROW_CQ] = {.grow_cq = {place, 8}},
        [REQUEST_CREATE_SRQ] = {.create_srq = {place, 4, 1, .is_xrc = !(variant & 8)}},
        [REQUEST_MODIFY_SRQ] = {.modify_srq = {variant / 8 % 4, 2, place, 8}},
        [REQUEST_OPEN_XRCD] = {.handle = variant, .open_flags = variant & 2 ? 0 : O_CREAT},
        [REQUEST_OPEN_XRC_RECEIVER] = {.qp_number = xrc_receiver},
        [REQUEST_CREATE_QP] = {.create_qp = {place,
                                             {4, 4, 1, 1, 0},
                                             .srq = variant & 8 ? 0 : NO_HANDLE,
                                             variant / 16 % 4 < 3 ? IBV_QPT_RC + variant / 16 % 4
                                                                  : IBV_QPT_XRC_SEND}},
        [REQUEST_MODIFY_QP] = {.modify_qp = good_change(variant)},
        [REQUEST_FIND_PATH] = {.path = good_change(variant).attributes.ah_attr},
        [REQUEST_ALLOC_MW] = {.alloc_mw.type = IBV_MW_TYPE_1 + variant % 2},
        [REQUEST_ATTACH_GROUP] = {.group.raw = {0xff, variant % 4}},
        [REQUEST_DETACH_GROUP] = {.group.raw = {0xff, variant % 4}},
        [REQUEST_ATTACH_VPORT] = {.endpoint = "x"},
        [REQUEST_NETWORK] = {.network.action = variant % (NETWORK_APPLY + 1)},
    };
    struct request request = all[type];

    request.type = type;
    return request;
}

static void request_something(struct connection *connection)
{
    uint32_t type = take(&input, 1) % REQUEST_COUNT;
    struct request request = good_request(type, take(&input, 1));
    struct status status;

    mutate(&input, &request, sizeof(request));

    bool is_order = request.type >= REQUEST_SET_ACCOUNT && request.type <= REQUEST_SET_TENANT;
    /* A small budget would only make the input slow. */
    if (is_order &&
        (order_count == MOST_ORDERS || terms_has(&request.terms.terms, TERM_CONTROL_RATE)))
        return;
    if (request.type == REQUEST_STATUS) {
        REQUIRE(!client_read_status(connection->socket, &status, &reason));
        status_free(&status);
    } else if (call(connection->socket, request) == 0) {
        connection->is_channel = request.type == REQUEST_OPEN_CM;
        if (is_order)
            orders[order_count++] = request;
    }
}

static struct cm_request good_command(uint32_t command, uint32_t id, uint32_t variant)
{
    struct rdma_ucm_conn_param parameters = {
        .qp_num = 7, .private_data_len = 8, .valid = !(variant & 1)};
    struct sockaddr_in ends[] = {here,
                                 peer,
                                 {AF_INET, .sin_addr = {inet_addr("10.0.0.1")}},
                                 {AF_INET, .sin_addr = {inet_addr("10.0.0.2")}}};
    struct sockaddr_in6 address = {0}, group = {AF_INET6, .sin6_addr.s6_addr = {0xff, 2}};

    ends[variant % 4].sin_port = htons(CM_PORT);
    memcpy(&address, &ends[variant % 4], sizeof(ends[0]));

    const union cm_arguments all[RDMA_USER_CM_CMD_JOIN_MCAST + 1] = {
        [RDMA_USER_CM_CMD_CREATE_ID] = {.create_id.ps = variant & 1 ? RDMA_PS_UDP : RDMA_PS_TCP},
        [RDMA_USER_CM_CMD_DESTROY_ID] = {.destroy_id.id = id},
        [RDMA_USER_CM_CMD_BIND_IP] = {.bind_ip = {.addr = address, .id = id}},
        [RDMA_USER_CM_CMD_RESOLVE_IP] = {.resolve_ip = {.dst_addr = address, .id = id}},
        [RDMA_USER_CM_CMD_RESOLVE_ROUTE] = {.resolve_route.id = id},
        [RDMA_USER_CM_CMD_QUERY_ROUTE] = {.query.id = id},
        [RDMA_USER_CM_CMD_CONNECT] = {.connect = {.conn_param = parameters, .id = id}},
        [RDMA_USER_CM_CMD_LISTEN] = {.listen.id = id},
        [RDMA_USER_CM_CMD_ACCEPT] = {.accept = {.conn_param = parameters, .id = id}},
        [RDMA_USER_CM_CMD_REJECT] = {.reject.id = id},
        [RDMA_USER_CM_CMD_DISCONNECT] = {.disconnect.id = id},
        [RDMA_USER_CM_CMD_INIT_QP_ATTR] = {.init_qp_attr = {.id = id, .qp_state = variant % 4}},
        [RDMA_USER_CM_CMD_SET_OPTION] = {.set_option = {.id = id,
                                                        .optname = variant % 4,
                                                        .optlen = variant & 4 ? 4 : 1}},
        [RDMA_USER_CM_CMD_NOTIFY] = {.notify = {id, IBV_EVENT_COMM_EST}},
        [RDMA_USER_CM_CMD_JOIN_IP_MCAST] = {.join = {.addr = group, .id = id}},
        [RDMA_USER_CM_CMD_MIGRATE_ID] = {.migrate_id.id = connections[variant % CONNECTIONS].id},
    };
    return (struct cm_request){command, .in = all[command]};
}

static void command(struct connection *connection, const struct cm_request *request)
{
    struct cm_reply answer;
    int pair[2];

    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    REQUIRE(!message_send(connection->socket, request, sizeof(*request),
                          &(struct descriptors){{pair[1]}, 1}));
    close(pair[1]);
    REQUIRE(!message_receive(pair[0], &answer, sizeof(answer), NULL));
    close(pair[0]);
    if (!answer.error && request->command == RDMA_USER_CM_CMD_CREATE_ID)
        connection->id = answer.out.id;
    if (!answer.error && request->command == RDMA_USER_CM_CMD_GET_EVENT &&
        answer.out.event.event == UCM_CONNECT_REQUEST)
        connection->id = answer.out.event.id;
}

static void command_something(struct connection *connection)
{
    uint32_t type = take(&input, 1) % (RDMA_USER_CM_CMD_JOIN_MCAST + 1);
    struct cm_request request = good_command(type, connection->id, take(&input, 1));

    mutate(&input, &request, sizeof(request));
    command(connection, &request);
}

static void hear_daemon(int timeout_ms)
{
    uint8_t bytes[PACKET_MAX_BYTES];
    struct packet packet;

    for (; poll(&(struct pollfd){peer_socket, POLLIN, 0}, 1, timeout_ms) == 1; timeout_ms = 0) {
        ssize_t size = recv(peer_socket, bytes, sizeof(bytes), 0);

        if (size > 0 && packet_read(&packet, bytes, size) && packet.qpn == MANAGEMENT_QPN)
            REQUIRE(mad_read(&heard, packet.payload));
    }
}

/* As another host's connection manager, which answers what it last heard. */
static void send_datagram(void)
{
    static uint32_t ids_made;
    struct packet packet = {.transport = IBV_QPT_UD,
                            .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
                            .qpn = MANAGEMENT_QPN,
                            .source_qpn = MANAGEMENT_QPN,
                            .qkey = MANAGEMENT_QKEY,
                            .size = MANAGEMENT_BYTES};
    struct ip_fields fields = {gid_from_ipv4(peer.sin_addr.s_addr),
                               gid_from_ipv4(here.sin_addr.s_addr), .source_port = ROCE_UDP_PORT,
                               .destination_port = ROCE_UDP_PORT};
    uint8_t bytes[PACKET_MAX_BYTES], *mad = bytes + packet_headers_size(&packet);
    uint32_t code = take(&input, 1), size = packet_write(&packet, bytes);

    hear_daemon(0);

    struct cm_message message = {CM_REQ + code % CM_SIDR_REP,
                                 heard.destination,
                                 heard.source,
                                 heard.parameters.qpn,
                                 heard.transaction,
                                 .service.id =
                                     (code & 64 ? RDMA_PS_UDP : RDMA_PS_TCP) << 16 | CM_PORT,
                                 .parameters = {.qpn = 7, .mtu = IBV_MTU_1024}};
    if (code & 128 || !message.source)
        message.source = ++ids_made;
    memcpy(message.parameters.gid, &fields.source, sizeof(fields.source));
    memcpy(message.service.gid, &fields.destination, sizeof(fields.destination));
    mad_write(&message, mad);
    mutate(&input, mad, MANAGEMENT_BYTES);
    icrc_write(&fields, bytes, size);
    send(peer_socket, bytes, size, 0);
    hear_daemon(1);
}

/* Chance alone would seldom get this far. */
static void open_connection(struct connection *connection, uint32_t code)
{
    static const uint8_t ways[][12] = {
        {0},
        {REQUEST_JOIN},
        {REQUEST_JOIN, REQUEST_OPEN, REQUEST_ADD_BOUNCE, REQUEST_SHARE, REQUEST_ALLOC_PD,
         REQUEST_CREATE_CQ, REQUEST_CREATE_QP, REQUEST_MODIFY_QP, REQUEST_OPEN_XRCD,
         REQUEST_CREATE_XRC_RECEIVER, REQUEST_CREATE_SRQ},
        {REQUEST_JOIN, REQUEST_OPEN_CM},
    };
    static const uint8_t cm_ways[][5] = {
        {RDMA_USER_CM_CMD_BIND_IP, RDMA_USER_CM_CMD_LISTEN},
        {RDMA_USER_CM_CMD_RESOLVE_IP, RDMA_USER_CM_CMD_RESOLVE_ROUTE, RDMA_USER_CM_CMD_CONNECT},
    };
    uint32_t variant = take(&input, 1);

    *connection = (struct connection){.socket = client_connect(&reason)};
    REQUIRE(connection->socket > 0);
    if (variant & 4)
        call(connection->socket, good_request(REQUEST_ASSUME_ACCOUNT, 0));
    if (variant & 2)
        call(connection->socket, good_request(REQUEST_ATTACH_VPORT, 0));
    for (const uint8_t *type = ways[code % 4]; *type; type++)
        connection->is_channel =
            !call(connection->socket, good_request(*type, 0)) && *type == REQUEST_OPEN_CM;
    if (!connection->is_channel)
        return;

    struct cm_request request = good_command(RDMA_USER_CM_CMD_CREATE_ID, 0, variant >> 4);
    command(connection, &request);
    for (const uint8_t *type = cm_ways[variant >> 3 & 1]; variant < 224 && *type; type++) {
        request =
            good_command(*type, connection->id, *type == RDMA_USER_CM_CMD_CONNECT ? 0 : variant);
        command(connection, &request);
    }
}

static void close_connection(struct connection *connection)
{
    if (connection->socket)
        close(connection->socket);
    *connection = (struct connection){0};
}

static void take_step(void)
{
    uint32_t code = take(&input, 1);
    struct connection *connection = &connections[code % CONNECTIONS];

    if (code >= 248)
        close_connection(connection);
    else if (code >= 224)
        send_datagram();
    else if (!connection->socket)
        open_connection(connection, code / CONNECTIONS);
    else if (connection->is_channel)
        command_something(connection);
    else
        request_something(connection);
}

static size_t count_descriptors(void)
{
    DIR *all = opendir("/proc/self/fd");
    size_t count = 0;

    while (readdir(all))
        count++;
    closedir(all);
    return count;
}

static void *run_daemon(void *unused)
{
    REQUIRE(daemon_run(&settings) == EXIT_SUCCESS);
    return unused;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void stop_daemon(void)
{
    pthread_kill(daemon_thread, SIGINT);
    pthread_join(daemon_thread, NULL);
    nftw(folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
}

/* Its addresses come from our process id, and it may talk to our peer alone. */
static void start_daemon(void)
{
    char ips[2][INET_ADDRSTRLEN];
    char *flags[] = {"fairverbsd",
                     "--device=fv0",
                     "--device=fv1,isolation=preempt",
                     "--engine-cpu=none",
                     "--idle-exit=60",
                     "--address",
                     ips[0],
                     "--peers",
                     ips[1],
                     NULL};

    here = peer = (struct sockaddr_in){AF_INET, htons(ROCE_UDP_PORT),
                                       .sin_addr = {htonl(0x7f000001 | getpid() << 2)}};
    peer.sin_addr.s_addr = htonl(ntohl(here.sin_addr.s_addr) + 1);
    inet_ntop(AF_INET, &here.sin_addr, ips[0], sizeof(ips[0]));
    inet_ntop(AF_INET, &peer.sin_addr, ips[1], sizeof(ips[1]));
    snprintf(
        intent, sizeof(intent),
        "{\"version\": 1, \"hosts\": {\"a\": \"%s\", \"b\": \"%s\"}, \"networks\": [{\"name\": "
        "\"red\", \"id\": 1, \"endpoints\": ["
        "{\"name\": \"x\", \"host\": \"a\", \"address\": \"10.0.0.1\", \"account\": \"ann\"},"
        "{\"name\": \"y\", \"host\": \"b\", \"address\": \"10.0.0.2\", \"account\": \"ann\"}]}]}",
        ips[0], ips[1]);
    peer_socket = socket(AF_INET, SOCK_DGRAM, 0);
    REQUIRE(!bind(peer_socket, (struct sockaddr *)&peer, sizeof(peer)) &&
            !connect(peer_socket, (struct sockaddr *)&here, sizeof(here)));
    REQUIRE(mkdtemp(folder) && !setenv(FOLDER_VARIABLE, folder, true));
    setenv("XDG_CONFIG_HOME", folder, true); /* The daemon creates a site secret there. */
    REQUIRE(settings_parse(&settings, ARRAY_SIZE(flags) - 1, flags) == OPTIONS_PARSED);
    REQUIRE(!pthread_create(&daemon_thread, NULL, run_daemon, NULL) && !atexit(stop_daemon));
    while ((operator= client_connect(&reason)) < 0)
        clock_sleep(MILLISECOND);
    REQUIRE(!call(operator, good_request(REQUEST_NETWORK, NETWORK_APPLY)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static size_t usual_descriptors;
    struct status status;

    if (!operator) {
        start_daemon();
        REQUIRE(!call(operator, good_request(REQUEST_DESCRIBE_DEVICE, 0)));
        usual_descriptors = count_descriptors();
    }
    input = (struct input){bytes, size};
    while (input.size)
        take_step();
    for (size_t i = 0; i < CONNECTIONS; i++)
        close_connection(&connections[i]);
    while (order_count) {
        struct request *order = &orders[--order_count];

        order->terms.terms = (struct terms){.withdrawn = order->terms.terms.given};
        call(operator, * order);
    }
    call(operator,(struct request){REQUEST_QOS, .qos.resets = true});

    uint64_t end_ns = clock_now_ns() + 20 * SECOND;
    while (count_descriptors() > usual_descriptors) {
        REQUIRE(clock_now_ns() < end_ns);
        clock_sleep(50 * MICROSECOND);
    }
    REQUIRE(!client_read_status(operator, & status, &reason) && !status.header.tenant_count);
    status_free(&status);
    return 0;
}
