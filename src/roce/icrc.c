#include "roce/icrc.h"

#include <endian.h>
#include <isa-l/crc.h>

#include "base/util.h"
#include "roce/packet.h"

/* The ICRC starts with this many bytes of ones, in place of InfiniBand's local route header. */
#define ROUTE_HEADER_BYTES 8

/* Polynomials are in the CRC's reflected form: the top bit is the coefficient of x^0. */
#define POLYNOMIAL 0xedb88320
#define ONE 0x80000000

/*
 * IPv4's second word holds the identification, the flags and the fragment offset. HIDDEN_BITS are
 * the bits that a socket hides, in the order in which the CRC reads the word.
 */
#define HIDDEN_WORD_OFFSET 4
#define HIDDEN_BITS 0x0040ffff
#define MAX_WORDS ((IPV4_HEADER_BYTES + UDP_HEADER_BYTES + PACKET_MAX_BYTES) / 4)

/* Entry n is x^(-32n) modulo the polynomial. Multiplying by it moves a CRC back over n words. */
static uint32_t inverse_powers[MAX_WORDS];

__attribute__((constructor)) static void fill_inverse_powers(void)
{
    uint32_t power = ONE;

    for (size_t words = 0; words < MAX_WORDS; words++) {
        inverse_powers[words] = power;
        for (int bit = 0; bit < 32; bit++)
            power = power & ONE ? (power ^ POLYNOMIAL) << 1 | 1 : power << 1;
    }
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;

    for (; a; a <<= 1) {
        product ^= b & -(a >> 31);
        b = b >> 1 ^ (POLYNOMIAL & -(b & 1));
    }
    return product;
}

static uint32_t compute(const struct ip_fields *fields, const uint8_t *packet, uint32_t size)
{
    uint8_t masked[ROUTE_HEADER_BYTES + IPV6_HEADER_BYTES + UDP_HEADER_BYTES + BTH_BYTES];
    struct ip_fields invariant = *fields;

    invariant.traffic_class = invariant.hop_limit = UINT8_MAX;
    invariant.flow_label = UINT32_MAX;
    memset(masked, 0xff, ROUTE_HEADER_BYTES);

    uint8_t *ip = masked + ROUTE_HEADER_BYTES;
    uint8_t *udp = ip + ip_write_header(&invariant, size, ip);
    uint8_t *bth = udp + ip_write_udp_header(&invariant, size, udp);
    memcpy(bth, packet, BTH_BYTES);
    /* Mask the IP and UDP checksums, and the BTH's byte that holds FECN and BECN. */
    if (ip_is_v4(fields))
        ip[10] = ip[11] = 0xff;
    udp[6] = udp[7] = bth[4] = 0xff;

    uint32_t crc = crc32_gzip_refl(0, masked, bth + BTH_BYTES - masked);
    return crc32_gzip_refl(crc, packet + BTH_BYTES, size - BTH_BYTES - ICRC_BYTES);
}

void icrc_write(const struct ip_fields *fields, uint8_t *packet, uint32_t size)
{
    uint32_t crc = htole32(compute(fields, packet, size));

    memcpy(packet + size - ICRC_BYTES, &crc, sizeof(crc));
}

bool icrc_is_good(const struct ip_fields *fields, const uint8_t *packet, uint32_t size)
{
    uint32_t sent;

    memcpy(&sent, packet + size - ICRC_BYTES, sizeof(sent));

    uint32_t difference = le32toh(sent) ^ compute(fields, packet, size);
    if (!difference || !ip_is_v4(fields))
        return !difference;
    /*
     * A CRC is linear, so moving the difference back to the hidden word gives the one change to
     * that word that would explain the mismatch. Accept if the change touches only hidden bits.
     */
    uint32_t covered =
        IPV4_HEADER_BYTES - HIDDEN_WORD_OFFSET + UDP_HEADER_BYTES + size - ICRC_BYTES;
    return !(multiply(difference, inverse_powers[covered / 4]) & ~HIDDEN_BITS);
}
