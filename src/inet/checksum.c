#include "inet/checksum.h"

#include <endian.h>

#define LANES 2

typedef uint64_t vector __attribute__((vector_size(LANES * sizeof(uint64_t))));

static uint64_t halves(uint64_t value)
{
    return (value & UINT32_MAX) + (value >> 32);
}

uint64_t checksum_add(uint64_t sum, const uint8_t *bytes, uint32_t size)
{
    vector lanes = {0}, words;

    for (; size >= sizeof(words); size -= sizeof(words), bytes += sizeof(words)) {
        memcpy(&words, bytes, sizeof(words));
        lanes += (words & UINT32_MAX) + (words >> 32);
    }

    uint64_t rest[LANES] = {0};
    memcpy(rest, bytes, size);
    for (size_t i = 0; i < LANES; i++)
        sum += lanes[i] + halves(rest[i]);
    return sum;
}

uint16_t checksum_fold(uint64_t sum)
{
    for (sum = halves(sum); sum > UINT16_MAX;)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return sum;
}

/* The prefix of a mapped IPv4 address sums to 0xffff, which is zero in ones' complement. */
uint64_t checksum_pseudo_header(const struct ip_packet *packet, uint32_t size)
{
    uint64_t words[4];

    memcpy(words, &packet->source, sizeof(packet->source));
    memcpy(words + 2, &packet->destination, sizeof(packet->destination));
    return halves(words[0]) + halves(words[1]) + halves(words[2]) + halves(words[3]) +
           htobe16(packet->protocol) + htobe16(size);
}

void checksum_write(uint64_t sum, uint8_t *bytes, uint32_t size, uint32_t field_offset)
{
    memset(bytes + field_offset, 0, sizeof(uint16_t));

    uint16_t checksum = ~checksum_fold(checksum_add(sum, bytes, size));
    memcpy(bytes + field_offset, &checksum, sizeof(checksum));
}
