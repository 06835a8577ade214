#include "roce/mad.h"

#include <netinet/in.h>

#include "base/util.h"

#define HEADER_BYTES 24
#define ATTRIBUTE_OFFSET 16
#define REQ_GIDS_OFFSET (HEADER_BYTES + 56)
#define GID_BYTES 16
#define IPV4_OFFSET 12

/* Timeouts, encoded as n for 4.096 us * 2^n. The values are those of Linux. */
#define RESPONSE_TIMEOUT 20
#define SERVICE_TIMEOUT 24
#define ACK_DELAY 15

#define MAX_CM_RETRIES 15
#define DEFAULT_PKEY 0xffff
#define PERMISSIVE_LID 0xffff
#define HOP_LIMIT 64

/* Base version 1, the connection manager's class in its version 2, and the method Send. */
static const uint8_t preamble[] = {1, 7, 2, 3};

/*
 * The IP CM header, which precedes the program's private data in a request. An IPv4 address follows
 * 12 zero bytes.
 */
struct ip_header {
    uint8_t version;
    uint8_t ip_version; /* In the high four bits. */
    uint16_t caller_port;
    uint8_t caller[GID_BYTES], callee[GID_BYTES];
};

/* A bit field of a datagram. It holds either a member of `struct cm_message` or a constant. */
struct field {
    uint16_t first_bit, width;    /* A width of zero ends a list. */
    uint16_t member, member_size; /* An offset and a size; both zero for a constant. */
    uint8_t shift; /* For a member that is split over several fields: the position of this part. */
    uint16_t constant;
};

/* Byte offsets count from the end of the MAD header, as in the specification's tables. */
#define AT(byte, bit, bits) .first_bit = (HEADER_BYTES + (byte)) * 8 + (bit), .width = (bits)
#define MEMBER(name)                             \
    .member = offsetof(struct cm_message, name), \
    .member_size = sizeof(((struct cm_message *)0)->name)
#define PARAMETER(name) MEMBER(parameters.name)

static const struct field header[] = {{AT(-16, 0, 64), MEMBER(transaction)}, {0}};
static const struct field both_ids[] = {
    {AT(0, 0, 32), MEMBER(source)}, {AT(4, 0, 32), MEMBER(destination)}, {0}};
static const struct field source_id[] = {{AT(0, 0, 32), MEMBER(source)}, {0}};
static const struct field destination_id[] = {{AT(0, 0, 32), MEMBER(destination)}, {0}};
static const struct field no_fields[] = {{0}};

static const struct field req[] = {
    {AT(-4, 0, 32), PARAMETER(ece_options)},
    {AT(5, 0, 24), PARAMETER(ece_vendor)},
    {AT(8, 0, 64), MEMBER(service.id)},
    {AT(16, 0, 64), PARAMETER(guid)},
    {AT(32, 0, 24), PARAMETER(qpn)},
    {AT(35, 0, 8), PARAMETER(responder_resources)},
    {AT(39, 0, 8), PARAMETER(initiator_depth)},
    {AT(43, 0, 5), .constant = RESPONSE_TIMEOUT},
    {AT(43, 5, 2), MEMBER(service.transport)},
    {AT(43, 7, 1), PARAMETER(has_flow_control)},
    {AT(44, 0, 24), PARAMETER(psn)},
    {AT(47, 0, 5), .constant = RESPONSE_TIMEOUT},
    {AT(47, 5, 3), PARAMETER(retry_count)},
    {AT(48, 0, 16), .constant = DEFAULT_PKEY},
    {AT(50, 0, 4), PARAMETER(mtu)},
    {AT(50, 5, 3), PARAMETER(rnr_retry_count)},
    {AT(51, 0, 4), .constant = MAX_CM_RETRIES},
    {AT(51, 4, 1), PARAMETER(has_srq)},
    {AT(52, 0, 16), .constant = PERMISSIVE_LID},
    {AT(54, 0, 16), .constant = PERMISSIVE_LID},
    {AT(92, 0, 8), PARAMETER(traffic_class)},
    {AT(93, 0, 8), .constant = HOP_LIMIT},
    {AT(95, 0, 5), PARAMETER(ack_timeout)},
    {0},
};

static const struct field mra[] = {
    {AT(8, 0, 2), MEMBER(subject)},
    {AT(9, 0, 5), .constant = SERVICE_TIMEOUT},
    {0},
};

static const struct field rej[] = {
    {AT(8, 0, 2), MEMBER(subject)},
    {AT(10, 0, 16), MEMBER(status)},
    {0},
};

/*
 * These reasons carry additional reject information, and its length. Linux uses the GUID to find
 * the connection that timed out.
 */
static const struct field rej_timeout[] = {
    {AT(9, 0, 7), .constant = 8}, {AT(12, 0, 64), PARAMETER(guid)}, {0}};
static const struct field rej_mtu[] = {
    {AT(9, 0, 7), .constant = 1}, {AT(12, 0, 4), PARAMETER(mtu)}, {0}};

static const struct field rep[] = {
    {AT(-4, 0, 32), PARAMETER(ece_options)},
    {AT(12, 0, 24), PARAMETER(qpn)},
    {AT(15, 0, 8), PARAMETER(ece_vendor), .shift = 16},
    {AT(19, 0, 8), PARAMETER(ece_vendor), .shift = 8},
    {AT(20, 0, 24), PARAMETER(psn)},
    {AT(23, 0, 8), PARAMETER(ece_vendor)},
    {AT(24, 0, 8), PARAMETER(responder_resources)},
    {AT(25, 0, 8), PARAMETER(initiator_depth)},
    {AT(26, 0, 5), .constant = ACK_DELAY},
    {AT(26, 7, 1), PARAMETER(has_flow_control)},
    {AT(27, 0, 3), PARAMETER(rnr_retry_count)},
    {AT(27, 3, 1), PARAMETER(has_srq)},
    {AT(28, 0, 64), PARAMETER(guid)},
    {0},
};

static const struct field dreq[] = {{AT(8, 0, 24), MEMBER(destination_qpn)}, {0}};

static const struct field sidr_req[] = {
    {AT(4, 0, 16), .constant = DEFAULT_PKEY},
    {AT(8, 0, 64), MEMBER(service.id)},
    {0},
};

static const struct field sidr_rep[] = {
    {AT(-4, 0, 32), PARAMETER(ece_options)},
    {AT(4, 0, 8), MEMBER(status)},
    {AT(6, 0, 16), PARAMETER(ece_vendor), .shift = 8},
    {AT(8, 0, 24), PARAMETER(qpn)},
    {AT(11, 0, 8), PARAMETER(ece_vendor)},
    {AT(12, 0, 64), MEMBER(service.id)},
    {AT(20, 0, 32), PARAMETER(qkey)},
    {0},
};

static const struct {
    uint8_t attribute;
    const struct field *ids, *fields;
} layouts[] = {
    [CM_REQ] = {0x10, source_id, req},
    [CM_MRA] = {0x11, both_ids, mra},
    [CM_REJ] = {0x12, both_ids, rej},
    [CM_REP] = {0x13, both_ids, rep},
    [CM_RTU] = {0x14, both_ids, no_fields},
    [CM_DREQ] = {0x15, both_ids, dreq},
    [CM_DREP] = {0x16, both_ids, no_fields},
    [CM_SIDR_REQ] = {0x17, source_id, sidr_req},
    [CM_SIDR_REP] = {0x18, destination_id, sidr_rep},
};

static const struct field *fields_of_reason(const struct cm_message *message)
{
    if (message->type == CM_REJ && message->status == CM_REJ_TIMEOUT)
        return rej_timeout;
    return message->type == CM_REJ && message->status == CM_REJ_INVALID_MTU ? rej_mtu : no_fields;
}

/* The address of the `size` least significant bytes of `*value`. */
static void *low_bytes(uint64_t *value, size_t size)
{
    return (uint8_t *)value + (BYTE_ORDER == BIG_ENDIAN ? sizeof(*value) - size : 0);
}

static uint64_t load(const struct cm_message *message, const struct field *field)
{
    uint64_t value = 0;

    memcpy(low_bytes(&value, field->member_size), (const uint8_t *)message + field->member,
           field->member_size);
    return value;
}

static void write_fields(const struct field *field, const struct cm_message *message,
                         uint8_t *bytes)
{
    for (; field->width; field++) {
        uint64_t value = field->constant | load(message, field) >> field->shift;

        for (uint32_t bit = field->first_bit + field->width; bit-- > field->first_bit; value >>= 1)
            bytes[bit / 8] |= (value & 1) << (7 - bit % 8);
    }
}

static void read_fields(const struct field *field, struct cm_message *message, const uint8_t *bytes)
{
    for (; field->width; field++) {
        uint64_t value = 0;

        for (uint32_t bit = field->first_bit; bit < field->first_bit + field->width; bit++)
            value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
        value = value << field->shift | load(message, field);
        memcpy((uint8_t *)message + field->member, low_bytes(&value, field->member_size),
               field->member_size);
    }
}

/* Private data lies at the end of the datagram. */
static size_t private_offset(enum cm_message_type type)
{
    return MANAGEMENT_BYTES - cm_private_size(type);
}

static void write_addresses(const struct cm_message *message, uint8_t *bytes)
{
    struct in6_addr caller;
    struct ip_header ip = {.caller_port = htons(message->service.caller_port)};

    memcpy(&caller, message->parameters.gid, GID_BYTES);

    size_t skipped = IN6_IS_ADDR_V4MAPPED(&caller) ? IPV4_OFFSET : 0;
    ip.ip_version = (skipped ? 4 : 6) << 4;
    memcpy(ip.caller + skipped, message->parameters.gid + skipped, GID_BYTES - skipped);
    memcpy(ip.callee + skipped, message->service.gid + skipped, GID_BYTES - skipped);
    memcpy(bytes + private_offset(message->type) - sizeof(ip), &ip, sizeof(ip));
    if (message->type == CM_REQ) {
        memcpy(bytes + REQ_GIDS_OFFSET, message->parameters.gid, GID_BYTES);
        memcpy(bytes + REQ_GIDS_OFFSET + GID_BYTES, message->service.gid, GID_BYTES);
    }
}

/* Reads the IP CM header. On RoCE a REQ's GIDs repeat its addresses, so they are not read. */
static void read_addresses(struct cm_message *message, const uint8_t *bytes)
{
    static const uint8_t mapped[IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};
    struct ip_header ip;

    memcpy(&ip, bytes + private_offset(message->type) - sizeof(ip), sizeof(ip));
    if (ip.ip_version >> 4 == 4) {
        memcpy(ip.caller, mapped, sizeof(mapped));
        memcpy(ip.callee, mapped, sizeof(mapped));
    } else if (ip.ip_version >> 4 != 6) {
        message->service.id = 0;
    }
    if (ip.version || message->service.id > UINT32_MAX)
        message->service.id = 0;
    message->service.caller_port = ntohs(ip.caller_port);
    memcpy(message->parameters.gid, ip.caller, GID_BYTES);
    memcpy(message->service.gid, ip.callee, GID_BYTES);
}

void mad_write(const struct cm_message *message, uint8_t bytes[MANAGEMENT_BYTES])
{
    enum cm_message_type type = message->type;

    memset(bytes, 0, MANAGEMENT_BYTES);
    memcpy(bytes, preamble, sizeof(preamble));
    bytes[ATTRIBUTE_OFFSET + 1] = layouts[type].attribute;
    write_fields(header, message, bytes);
    write_fields(layouts[type].ids, message, bytes);
    write_fields(layouts[type].fields, message, bytes);
    write_fields(fields_of_reason(message), message, bytes);
    if (cm_is_request(message))
        write_addresses(message, bytes);
    memcpy(bytes + private_offset(type), message->private_data, cm_private_size(type));
}

/*
 * Zero is not a valid communication ID. A REJ may still have one zero ID, since it can be sent
 * before an end knows its peer's ID, or has its own.
 */
static bool has_valid_ids(const struct cm_message *message)
{
    if (layouts[message->type].ids != both_ids || message->type == CM_REJ)
        return message->source || message->destination;
    return message->source && message->destination;
}

bool mad_read(struct cm_message *message, const uint8_t bytes[MANAGEMENT_BYTES])
{
    enum cm_message_type type = CM_NO_MESSAGE;

    for (enum cm_message_type each = CM_REQ; each < ARRAY_SIZE(layouts); each++) {
        if (bytes[ATTRIBUTE_OFFSET + 1] == layouts[each].attribute)
            type = each;
    }
    if (!type || bytes[ATTRIBUTE_OFFSET] || memcmp(bytes, preamble, sizeof(preamble)) != 0)
        return false;
    memset(message, 0, sizeof(*message));
    message->type = type;
    read_fields(header, message, bytes);
    read_fields(layouts[type].ids, message, bytes);
    read_fields(layouts[type].fields, message, bytes);
    read_fields(fields_of_reason(message), message, bytes);
    if (cm_is_request(message))
        read_addresses(message, bytes);
    memcpy(message->private_data, bytes + private_offset(type), cm_private_size(type));
    return has_valid_ids(message);
}
