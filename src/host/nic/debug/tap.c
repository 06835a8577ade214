#include "host/nic/debug/tap.h"

#include <assert.h>

#include "roce/packet.h"

static_assert(IPV6_HEADER_BYTES + UDP_HEADER_BYTES + PACKET_MAX_BYTES <= CAPTURE_LARGEST_BYTES,
              "a record holds any packet");

void tap_attach(struct tap *tap, struct tap_set *set)
{
    set->all[set->count++] = tap;
}

void tap_detach(struct tap *tap, struct tap_set *set)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (set->all[i] == tap)
            set->all[i] = set->all[--set->count];
    }
}

bool tap_wants(const struct tap *tap, struct owner owner, const char *tenant_name)
{
    return owner_covers(tap->owner, owner) &&
           (!*tap->wanted.tenant || strcmp(tap->wanted.tenant, tenant_name) == 0);
}

uint32_t tap_write(struct tap *tap, const struct captured_packet *captured)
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

    uint32_t snap_size = min_u64(headers + captured->known_size, tap->wanted.snap_bytes);
    memcpy(record->bytes + headers, captured->bytes, snap_size - min_u64(snap_size, headers));
    *record = (struct capture_record){clock_now_ns(), headers + captured->size, snap_size};
    tap->written += capture_record_span(snap_size);
    atomic_store_explicit(&ring->written, tap->written, memory_order_release);
    return snap_size;
}
