#include "roce/tunnel_probe.h"

#include <assert.h>
#include <endian.h>

#include "base/util.h"

/* The VXLAN header with VNI 0, zero MAC addresses, and the second local experimental EtherType. */
static const uint8_t frame[VXLAN_FRAME_BYTES] = {0x08, [VXLAN_FRAME_BYTES - 2] = 0x88, 0xb6};

/* What follows the frame. Every word is big-endian. */
struct probe_body {
    uint32_t is_answer, count, ids[PROBE_MAX_NETWORKS];
    uint64_t switch_mac;
};

static_assert(sizeof(frame) + sizeof(struct probe_body) == TUNNEL_PROBE_BYTES,
              "there is no padding");

void tunnel_probe_write(const struct tunnel_probe *probe, uint8_t to[TUNNEL_PROBE_BYTES])
{
    struct probe_body body = {htobe32(probe->is_answer), .count = htobe32(probe->unready.count),
                              .switch_mac = htobe64(probe->switch_mac)};

    for (uint32_t i = 0; i < min_u64(probe->unready.count, PROBE_MAX_NETWORKS); i++)
        body.ids[i] = htobe32(probe->unready.ids[i]);
    memcpy(mempcpy(to, frame, sizeof(frame)), &body, sizeof(body));
}

bool tunnel_probe_read(const uint8_t *bytes, uint32_t size, struct tunnel_probe *probe)
{
    struct probe_body body;

    if (size != TUNNEL_PROBE_BYTES || memcmp(bytes, frame, sizeof(frame)) != 0)
        return false;
    memcpy(&body, bytes + sizeof(frame), sizeof(body));
    *probe = (struct tunnel_probe){body.is_answer, .unready.count = be32toh(body.count),
                                   .switch_mac = be64toh(body.switch_mac)};
    for (uint32_t i = 0; i < PROBE_MAX_NETWORKS; i++)
        probe->unready.ids[i] = be32toh(body.ids[i]);
    return true;
}

void unready_networks_add(struct unready_networks *unready, uint32_t id)
{
    if (unready->count < PROBE_MAX_NETWORKS)
        unready->ids[unready->count] = id;
    unready->count++;
}

bool unready_networks_include(const struct unready_networks *unready, uint32_t id)
{
    if (unready->count > PROBE_MAX_NETWORKS)
        return true;
    for (uint32_t i = 0; i < unready->count; i++) {
        if (unready->ids[i] == id)
            return true;
    }
    return false;
}
