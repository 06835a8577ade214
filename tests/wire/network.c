#include "network.h"

#include <net/ethernet.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/nic/control/address.h"
#include "host/nic/nic.h"

#define MOST_DESCRIPTORS 1024
#define DEFAULT_RATE_BPS UINT64_C(25000000000)
#define DEFAULT_WORK_PER_NS 28
#define FRAME_OVERHEAD_BYTES 66
#define LONGEST_EXTRA_DELAY_NS (100 * MICROSECOND)
#define RECEIVE_CALL_NS 300
#define RECEIVE_BATCH_PACKETS 15

enum stage {
    LEAVING,
    AT_SWITCH,
    ARRIVING,
};

struct sim_packet {
    struct heap_node node; /* The key is when the packet's current stage ends. */
    struct list link;
    enum stage stage;
    int fd;
    struct host *to;
    uint16_t to_port;
    struct address_vector av; /* As the receiver sees it. */
    uint32_t size;
    uint8_t bytes[];
};

struct network network;

static struct heap in_flight;
static uint32_t unsent_bytes[MOST_DESCRIPTORS];

/* During an engine's step, that engine's clock advances by the work that the step has done. */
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

/* The linker redirects the engine's calls to these functions. */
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

static struct sim_packet *sim_packet_new(struct host *to, uint16_t to_port,
                                         const struct address_vector *av, const uint8_t *bytes,
                                         uint32_t size)
{
    struct sim_packet *sim = malloc(sizeof(*sim) + size);

    if (!sim)
        abort();
    *sim = (struct sim_packet){.to = to, .to_port = to_port, .av = *av, .size = size};
    memcpy(sim->bytes, bytes, size);
    return sim;
}

static void schedule(struct sim_packet *sim, enum stage stage, uint64_t until_ns)
{
    sim->stage = stage;
    sim->node.key = until_ns;
    heap_insert(&in_flight, &sim->node);
}

/* Returns when the packet has crossed the hop, or zero if it is dropped. */
static uint64_t cross_hop(struct hop *hop, struct sim_packet *sim, uint64_t now_ns)
{
    uint64_t start_ns = max_u64(hop->free_ns, now_ns);
    uint64_t queued_bytes = (start_ns - now_ns) * hop->rate_bps / (8 * SECOND);

    if (hop->limit_bytes && queued_bytes > hop->limit_bytes) {
        network.overflows++;
        return 0;
    }
    if (hop->mark_bytes && queued_bytes > hop->mark_bytes && (sim->av.traffic_class & ECN_MASK))
        sim->av.traffic_class |= ECN_CONGESTED;
    hop->free_ns = start_ns + 8 * SECOND * (sim->size + FRAME_OVERHEAD_BYTES) / hop->rate_bps + 1;
    return hop->free_ns;
}

static void leave_host(struct sim_packet *sim)
{
    uint64_t arrival_ns = sim->node.key + network.delay_ns;

    unsent_bytes[sim->fd] -= sim->size;
    if (happens(network.repeated_per_mille))
        schedule(sim_packet_new(sim->to, sim->to_port, &sim->av, sim->bytes, sim->size), AT_SWITCH,
                 arrival_ns + 1 + random_below(&network.random, LONGEST_EXTRA_DELAY_NS));
    if (happens(network.delayed_per_mille))
        arrival_ns += random_below(&network.random, LONGEST_EXTRA_DELAY_NS);
    if (happens(network.lost_per_mille))
        free(sim);
    else
        schedule(sim, AT_SWITCH, arrival_ns);
}

static void end_stage(struct sim_packet *sim)
{
    uint64_t crossed_ns;

    heap_remove(&in_flight, &sim->node);
    if (sim->stage == LEAVING)
        leave_host(sim);
    else if (sim->stage == ARRIVING)
        list_append(&sim->to->arrived, &sim->link);
    else if (sim->to && !sim->to->is_unplugged &&
             (crossed_ns = cross_hop(&sim->to->in, sim, sim->node.key)))
        schedule(sim, ARRIVING, crossed_ns);
    else
        free(sim);
}

/*
 * Returns whether the packet is to be dropped. Aborts if an engine sends a packet that cannot be
 * parsed.
 */
static bool is_intercepted(const struct host *from, const struct address_vector *av,
                           const uint8_t *bytes, uint32_t size)
{
    uint32_t start = link_prefix_size(av), end = size - TUNNEL_TRAILER_BYTES;
    struct packet packet;

    if (size == VXLAN_ARP_BYTES && start && bytes[VXLAN_FRAME_BYTES - 1] == (ETHERTYPE_ARP & 0xff))
        return true;
    if (network.payload_filter && network.payload_filter(from, av, bytes, size))
        return true;
    if (vxlan_read_challenge(bytes, end, &(struct vxlan_challenge){0}) ||
        tunnel_probe_read(bytes, end, &(struct tunnel_probe){0}))
        return false;
    /* A replicated frame is opaque to the host that copies it. */
    if (!start && av->port != ROCE_UDP_PORT)
        return false;
    if (!link_find_tunnel_peer(from->nic->overlay.keyring, av))
        end = size;
    if (!packet_read(&packet, bytes + start, end - start))
        abort();
    return network.packet_filter && network.packet_filter(from, &packet);
}

static void send_packet(const struct udp_socket *udp, const struct address_vector *av,
                        const uint8_t *bytes, uint32_t size)
{
    struct host *from = host_at(&udp->address.ip);

    if (is_intercepted(from, av, bytes, size) || from->is_unplugged)
        return;

    struct sim_packet *sim = sim_packet_new(host_at(&av->peer), av->port, av, bytes, size);
    sim->fd = udp->fd;
    sim->av.peer = udp->address.ip;
    sim->av.port = udp->address.port;
    unsent_bytes[udp->fd] += size;
    schedule(sim, LEAVING, cross_hop(&from->out, sim, local_now_ns()));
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
    for (const struct udp_datagram *batch = datagrams; batch < datagrams + count; batch++) {
        for (uint32_t offset = 0; offset < batch->size; offset += batch->segment_size)
            send_packet(udp, &batch->av, batch->bytes + offset,
                        min_u64(batch->segment_size, batch->size - offset));
    }
    return (int)count;
}

/* Whether the kernel's GRO would append the packet to the batch. */
static bool extends_batch(const struct udp_datagram *batch, const struct sim_packet *sim)
{
    return sim->size && memcmp(&batch->av.peer, &sim->av.peer, 16) == 0 &&
           batch->av.port == sim->av.port && batch->av.traffic_class == sim->av.traffic_class &&
           sim->size <= batch->segment_size && batch->size % batch->segment_size == 0 &&
           batch->size < RECEIVE_BATCH_PACKETS * batch->segment_size &&
           batch->size + sim->size <= UDP_LARGEST_BYTES;
}

uint32_t udp_receive(const struct udp_socket *udp, struct udp_datagram *datagrams, uint32_t count)
{
    struct host *host = host_at(&udp->address.ip);
    uint32_t filled = 0;

    list_for_each (sim, &host->arrived, struct sim_packet, link) {
        if (sim->to_port != udp->address.port)
            continue;
        if (!filled || !extends_batch(&datagrams[filled - 1], sim)) {
            if (filled == count)
                return filled;
            datagrams[filled] =
                (struct udp_datagram){sim->av, datagrams[filled].bytes, 0, sim->size};
            filled++;
            step_start_ns += RECEIVE_CALL_NS;
        }

        struct udp_datagram *batch = &datagrams[filled - 1];
        memcpy(batch->bytes + batch->size, sim->bytes, sim->size);
        batch->size += sim->size;
        list_remove(&sim->link);
        free(sim);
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
    list_append(&to->arrived, &sim_packet_new(to, port, av, bytes, size)->link);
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
    host->out.rate_bps = host->in.rate_bps = DEFAULT_RATE_BPS;
    list_init(&host->arrived);
    device.address = (struct udp_address){.ip = host->address, .port = ROCE_UDP_PORT};
    address_assign(&device);
    host->nic = nic_create(&device, 1, &anyone, &reason);
    if (!host->nic)
        abort();
    host->nic->engine->work_per_ns = DEFAULT_WORK_PER_NS;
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
    while (in_flight.least)
        end_stage(container_of(in_flight.least, struct sim_packet, node));
    for (struct host *host = network.hosts; host < network.hosts + network.host_count; host++) {
        list_for_each (sim, &host->arrived, struct sim_packet, link)
            free(sim);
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
        /* Even a step that counts no work takes some time. */
        host->busy_until_ns = local_now_ns() + (has_worked ? 100 : 0);
        stepping = NULL;
    }
    return has_worked || !list_is_empty(&host->arrived)
               ? network.now_ns
               : min_u64(min_u64(port_ready_ns(nic->ports),
                                 timer_next_deadline_ns(&nic->engine->timers)),
                         timer_next_deadline_ns(&nic->engine->deferrable_timers));
}

void network_tick(uint64_t most_ns)
{
    uint64_t due_ns = network.now_ns + most_ns;

    while (in_flight.least && in_flight.least->key <= network.now_ns)
        end_stage(container_of(in_flight.least, struct sim_packet, node));
    for (struct host *host = network.hosts; host < network.hosts + network.host_count; host++)
        due_ns = min_u64(due_ns, step(host));
    if (in_flight.least)
        due_ns = min_u64(due_ns, in_flight.least->key);
    network.now_ns = max_u64(due_ns, network.now_ns + MICROSECOND);
}
