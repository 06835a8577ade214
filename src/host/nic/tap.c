#include "host/nic/tap.h"

#include "host/nic/engine.h"
#include "roce/packet.h"

static_assert(IPV6_HEADER_BYTES + UDP_HEADER_BYTES + PACKET_LARGEST_BYTES <= CAPTURE_LARGEST_BYTES,
              "a record holds any packet");

void tap_attach(struct tap *tap, struct port_account *account)
{
    account->taps[account->tap_count++] = tap;
}

void tap_detach(struct tap *tap, struct port_account *account)
{
    for (uint32_t i = 0; i < account->tap_count; i++) {
        if (account->taps[i] == tap)
            account->taps[i] = account->taps[--account->tap_count];
    }
}

static bool wants(const struct tap *tap, const struct port_tenant *tenant)
{
    return owner_covers(tap->owner, tenant->owner) &&
           (!*tap->wanted.tenant || strcmp(tap->wanted.tenant, tenant->name) == 0);
}

bool tap_covers(const struct port_tenant *tenant)
{
    for (uint32_t i = 0; i < tenant->account->tap_count; i++) {
        if (wants(tenant->account->taps[i], tenant))
            return true;
    }
    return false;
}

/* Returns how many bytes it copied. */
static uint32_t write_record(struct tap *tap, const struct captured_packet *captured)
{
    struct capture_ring *ring = tap->ring;
    struct capture_record *record = capture_record_at(ring, tap->written);
    uint64_t unread = tap->written - atomic_load_explicit(&ring->read, memory_order_acquire);

    if (unread > CAPTURE_RING_BYTES - capture_record_span(CAPTURE_LARGEST_BYTES)) {
        atomic_fetch_add_explicit(&ring->dropped_packets, 1, memory_order_relaxed);
        return 0;
    }

    uint32_t headers = ip_write_header(&captured->fields, captured->size, record->bytes);
    headers += ip_write_udp_header(&captured->fields, captured->size, record->bytes + headers);

    uint32_t kept = min_u64(headers + captured->known_size, tap->wanted.snap_bytes);
    memcpy(record->bytes + headers, captured->bytes, kept - min_u64(kept, headers));
    *record = (struct capture_record){clock_now_ns(), headers + captured->size, kept};
    tap->written += capture_record_span(kept);
    atomic_store_explicit(&ring->written, tap->written, memory_order_release);
    return kept;
}

static bool has_tap(const struct port_tenant *tenant, const struct tap *tap)
{
    for (uint32_t i = 0; tenant && i < tenant->account->tap_count; i++) {
        if (tenant->account->taps[i] == tap)
            return wants(tap, tenant);
    }
    return false;
}

/* The taps of `served`, which may be NULL, have had the packet. */
static void record_for(const struct captured_packet *captured, const struct port_tenant *tenant,
                       const struct port_tenant *served)
{
    for (uint32_t i = 0; i < tenant->account->tap_count; i++) {
        struct tap *tap = tenant->account->taps[i];

        if (wants(tap, tenant) && !has_tap(served, tap))
            tenant->port->engine->turn.work += WORK_PER_REQUEST + 2 * write_record(tap, captured);
    }
}

void tap_record(const struct captured_packet *captured, const struct port_tenant *tenant,
                const struct port_tenant *other)
{
    record_for(captured, tenant, NULL);
    if (other)
        record_for(captured, other, tenant);
}
