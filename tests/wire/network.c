#include "network.h"

#include <net/ethernet.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/nic/control/address.h"
#include "host/nic/nic.h"

#define MOST_DESCRIPTORS 1024
#define USUAL_RATE_BPS UINT64_C(25000000000)
#define USUAL_WORK_PER_NS 28
#define FRAME_OVERHEAD_BYTES 66
#define LONGEST_EXTRA_DELAY_NS (100 * MICROSECOND)
#define RECEIVE_CALL_NS 300
#define RECEIVE_RUN_PACKETS 15

enum stage {
    LEAVING,
    AT_SWITCH,
    ARRIVING,
};

struct flight {
    struct heap_node place; /* The key is when its stage ends. */
    struct list link;
    enum stage stage;
    int fd;
    struct host *to;
    uint16_t to_port;
    struct address_vector av; /* As its receiver sees it. */
    uint32_t size;
    uint8_t bytes[];
};

struct network network;

static struct heap flights;
static uint32_t unsent_bytes[MOST_DESCRIPTORS];

/* While an engine takes a step, its clock runs ahead by the work that it has done. */
static struct host *stepping;
static uint64_t step_start_ns, step_ns;

static uint64_t local_now_ns(void)
{
    if (!stepping)
        return network.now_ns;
    step_ns = max_u64(step_ns, step_start_ns + stepping->nic->engine->turn.work /
                                                   stepping->nic->engine->work_per_ns);
    return step_ns;
}

/* The linker sends the engine's calls here. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
uint32_t __wrap_arc4random(void);
uint32_t __wrap_arc4random_uniform(uint32_t limit);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = clock_timespec(local_now_ns());
    return 0;
}

uint32_t __wrap_arc4random(void)
{
    return random_next(&network.random);
}

uint32_t __wrap_arc4random_uniform(uint32_t limit)
{
    return random_below(&network.random, limit);
}

static struct host *host_at(const union ibv_gid *address)
{
    for (struct host *host = network.hosts; host < network.hosts + network.host_count; host++) {
        if (gid_equals(&host->address, address))
            return host;
    }
    return NULL;
}

static bool happens(uint32_t per_mille)
{
    return per_mille && random_below(&network.random, 1000) < per_mille;
}

static struct flight *flight_new(struct host *to, uint16_t to_port, const struct address_vector *av,
                                 const uint8_t *bytes, uint32_t size)
{
    struct flight *flight = malloc(sizeof(*flight) + size);

    if (!flight)
        abort();
    *flight = (struct flight){.to = to, .to_port = to_port, .av = *av, .size = size};
    memcpy(flight->bytes, bytes, size);
    return flight;
}

static void fly(struct flight *flight, enum stage stage, uint64_t until_ns)
{
    flight->stage = stage;
    flight->place.key = until_ns;
    heap_insert(&flights, &flight->place);
}

/* Returns when the packet has crossed the hop, or zero if it is dropped. */
static uint64_t cross(struct hop *hop, struct flight *flight, uint64_t now_ns)
{
    uint64_t start_ns = max_u64(hop->free_ns, now_ns);
    uint64_t queued_bytes = (start_ns - now_ns) * hop->rate_bps / (8 * SECOND);

    if (hop->limit_bytes && queued_bytes > hop->limit_bytes) {
        network.overflows++;
        return 0;
    }
    if (hop->mark_bytes && queued_bytes > hop->mark_bytes && (flight->av.traffic_class & ECN_MASK))
        flight->av.traffic_class |= ECN_CONGESTED;
    hop->free_ns =
        start_ns + 8 * SECOND * (flight->size + FRAME_OVERHEAD_BYTES) / hop->rate_bps + 1;
    return hop->free_ns;
}

static void leave(struct flight *flight)
{
    uint64_t arrival_ns = flight->place.key + network.delay_ns;

    unsent_bytes[flight->fd] -= flight->size;
    if (happens(network.repeated_per_mille))
        fly(flight_new(flight->to, flight->to_port, &flight->av, flight->bytes, flight->size),
            AT_SWITCH, arrival_ns + 1 + random_below(&network.random, LONGEST_EXTRA_DELAY_NS));
    if (happens(network.delayed_per_mille))
        arrival_ns += random_below(&network.random, LONGEST_EXTRA_DELAY_NS);
    if (happens(network.lost_per_mille))
        free(flight);
    else
        fly(flight, AT_SWITCH, arrival_ns);
}

static void end_stage(struct flight *flight)
{
    uint64_t crossed_ns;

    heap_remove(&flights, &flight->place);
    if (flight->stage == LEAVING)
        leave(flight);
    else if (flight->stage == ARRIVING)
        list_append(&flight->to->parsed, &flight->link);
    else if (flight->to && !flight->to->is_unplugged &&
             (crossed_ns = cross(&flight->to->in, flight, flight->place.key)))
        fly(flight, ARRIVING, crossed_ns);
    else
        free(flight);
}

/* Aborts if an engine sends what no engine could read. */
static bool is_intercepted(const struct host *from, const struct address_vector *av,
                           const uint8_t *bytes, uint32_t size)
{
    uint32_t start = link_prefix_size(av), end = size - TUNNEL_TRAILER_BYTES;
    struct packet packet;

    if (size == VXLAN_ARP_BYTES && start && bytes[VXLAN_FRAME_BYTES - 1] == (ETHERTYPE_ARP & 0xff))
        return true;
    if (network.wiretap && network.wiretap(from, av, bytes, size))
        return true;
    if (vxlan_read_challenge(bytes, end, &(struct vxlan_challenge){0}))
        return false;
    if (!link_find_daemon(from->nic->overlay.keyring, av))
        end = size;
    if (!packet_read(&packet, bytes + start, end - start))
        abort();
    return network.spy && network.spy(from, &packet);
}

static void send_packet(const struct udp_socket *udp, const struct address_vector *av,
                        const uint8_t *bytes, uint32_t size)
{
    struct host *from = host_at(&udp->address.ip);

    if (is_intercepted(from, av, bytes, size) || from->is_unplugged)
        return;

    struct flight *flight = flight_new(host_at(&av->peer), av->port, av, bytes, size);
    flight->fd = udp->fd;
    flight->av.peer = udp->address.ip;
    flight->av.port = udp->address.port;
    unsent_bytes[udp->fd] += size;
    fly(flight, LEAVING, cross(&from->out, flight, local_now_ns()));
}

int udp_open(struct udp_socket *udp, const struct udp_address *address)
{
    *udp = (struct udp_socket){eventfd(0, EFD_CLOEXEC), *address};
    if (udp->fd < 0 || udp->fd >= MOST_DESCRIPTORS)
        abort();
    if (!address->port)
        udp->address.port = 50000 + udp->fd;
    return 0;
}

void udp_close(const struct udp_socket *udp)
{
    close(udp->fd);
}

int udp_send(const struct udp_socket *udp, const struct udp_datagram *datagrams, uint32_t count)
{
    step_ns = local_now_ns() + network.send_call_ns;
    for (const struct udp_datagram *run = datagrams; run < datagrams + count; run++) {
        for (uint32_t offset = 0; offset < run->size; offset += run->segment_size)
            send_packet(udp, &run->av, run->bytes + offset,
                        min_u64(run->segment_size, run->size - offset));
    }
    return (int)count;
}

/* Joins packets as the kernel's GRO does. */
static bool continues(const struct udp_datagram *run, const struct flight *flight)
{
    return flight->size && memcmp(&run->av.peer, &flight->av.peer, 16) == 0 &&
           run->av.port == flight->av.port && run->av.traffic_class == flight->av.traffic_class &&
           flight->size <= run->segment_size && run->size % run->segment_size == 0 &&
           run->size < RECEIVE_RUN_PACKETS * run->segment_size &&
           run->size + flight->size <= UDP_LARGEST_BYTES;
}

uint32_t udp_receive(const struct udp_socket *udp, struct udp_datagram *datagrams, uint32_t count)
{
    struct host *host = host_at(&udp->address.ip);
    uint32_t filled = 0;

    list_for_each (flight, &host->parsed, struct flight, link) {
        if (flight->to_port != udp->address.port)
            continue;
        if (!filled || !continues(&datagrams[filled - 1], flight)) {
            if (filled == count)
                return filled;
            datagrams[filled] =
                (struct udp_datagram){flight->av, datagrams[filled].bytes, 0, flight->size};
            filled++;
            step_start_ns += RECEIVE_CALL_NS;
        }

        struct udp_datagram *run = &datagrams[filled - 1];
        memcpy(run->bytes + run->size, flight->bytes, flight->size);
        run->size += flight->size;
        list_remove(&flight->link);
        free(flight);
    }
    return filled;
}

uint32_t udp_unsent_bytes(const struct udp_socket *udp)
{
    return unsent_bytes[udp->fd];
}

uint32_t udp_dropped_packets(const struct udp_socket *udp)
{
    (void)udp;
    return 0;
}

int udp_find_interface(const struct udp_socket *udp, char name[IF_NAMESIZE])
{
    (void)udp;
    memcpy(name, "sim", sizeof("sim"));
    return 9000;
}

void network_inject(struct host *to, uint16_t port, const struct address_vector *av,
                    const uint8_t *bytes, uint32_t size)
{
    list_append(&to->parsed, &flight_new(to, port, av, bytes, size)->link);
}

static void open_host(struct host *host, uint32_t number, bool is_ipv6)
{
    static const struct peer_list anyone;
#define X(field, key, low, high, usual) .field = (usual),
    struct device_description device = {
        .name = "fv0", .isolation = ISOLATION_ENGINE, .traits = {DEVICE_TRAITS(X)}};
#undef X
    struct reason reason;

    host->address = is_ipv6 ? (union ibv_gid){.raw = {0x20, 0x01, 0x0d, 0xb8, [15] = number}}
                            : gid_from_ipv4(htonl(0xc0000200 + number));
    host->out.rate_bps = host->in.rate_bps = USUAL_RATE_BPS;
    list_init(&host->parsed);
    device.address = (struct udp_address){.ip = host->address, .port = ROCE_UDP_PORT};
    address_assign(&device);
    host->nic = nic_create(&device, 1, &anyone, &reason);
    if (!host->nic)
        abort();
    host->nic->engine->work_per_ns = USUAL_WORK_PER_NS;
    host->nic->engine->now_ns = network.now_ns;
    port_account_init(&host->account, &host->nic->ports[0]);
}

void network_open(uint64_t seed, uint32_t host_count, bool is_ipv6)
{
    network = (struct network){.now_ns = 100 * SECOND,
                               .random = {seed},
                               .delay_ns = 5 * MICROSECOND,
                               .host_count = host_count};
    for (uint32_t i = 0; i < host_count; i++)
        open_host(&network.hosts[i], i + 1, is_ipv6);
}

void network_close(void)
{
    while (flights.least)
        end_stage(container_of(flights.least, struct flight, place));
    for (struct host *host = network.hosts; host < network.hosts + network.host_count; host++) {
        list_for_each (flight, &host->parsed, struct flight, link)
            free(flight);
        nic_destroy(host->nic);
    }
}

/* Returns when the host next has something to do. */
static uint64_t step(struct host *host)
{
    struct nic *nic = host->nic;
    bool has_worked = true;

    while (has_worked && host->busy_until_ns < network.now_ns + MICROSECOND) {
        stepping = host;
        nic->engine->now_ns = step_ns = step_start_ns =
            max_u64(network.now_ns, host->busy_until_ns);
        nic->engine->turn.work = 0;
        has_worked = nic_step(nic);
        /* No turn is free, however little it does. */
        host->busy_until_ns = local_now_ns() + (has_worked ? 100 : 0);
        stepping = NULL;
    }
    return has_worked || !list_is_empty(&host->parsed)
               ? network.now_ns
               : min_u64(timers_next_ns(&nic->engine->timers),
                         timers_next_ns(&nic->engine->deferrable_timers));
}

void network_tick(uint64_t most_ns)
{
    uint64_t due_ns = network.now_ns + most_ns;

    while (flights.least && flights.least->key <= network.now_ns)
        end_stage(container_of(flights.least, struct flight, place));
    for (struct host *host = network.hosts; host < network.hosts + network.host_count; host++)
        due_ns = min_u64(due_ns, step(host));
    if (flights.least)
        due_ns = min_u64(due_ns, flights.least->key);
    network.now_ns = max_u64(due_ns, network.now_ns + MICROSECOND);
}
