/* The ports of the kernel's RDMA devices, as sysfs describes them. Reading takes no privilege. */
#pragma once

#include <limits.h>
#include <net/if.h>
#include <stdbool.h>

#include "abi/limits.h"

#define REAL_SYSFS "/sys"
#define REAL_TEXT_SIZE 128

struct real_port {
    const char *sysfs;
    char device[LIMIT_NAME_SIZE];
    uint32_t number;
    bool is_active, is_ethernet;
    bool is_ours;      /* A software device, as a tenant or its daemon's folder shows it. */
    uint64_t rate_bps; /* Zero if it is not known. */
    char interface[IF_NAMESIZE]; /* Empty if it has none. */
};

/* What has crossed a port, with headers. */
struct wire_counts {
    uint64_t sent_bytes, sent_packets, received_bytes, received_packets;
    enum {
        WIRE_UNKNOWN,
        WIRE_OF_PORT,
        WIRE_OF_INTERFACE, /* The device counts no bytes, so all other traffic is in these too. */
    } source;
};

/* `sysfs` stands for /sys, and must outlive the ports. Returns how many, in order of name. */
uint32_t real_ports_list(const char *sysfs, struct real_port ports[LIMIT_PORTS]);

/* The speed of the slowest that is up, or zero. */
uint64_t real_ports_slowest_bps(void);

/* `name` is relative to the port's folder. */
void real_port_path(const struct real_port *port, const char *name, char path[PATH_MAX]);

/* Gives the first line of such a file, or an empty text. */
bool real_port_read(const struct real_port *port, const char *name, char text[REAL_TEXT_SIZE]);
bool real_port_read_count(const struct real_port *port, const char *name, uint64_t *count);
/* The number that it starts with, or zero. */
double real_port_read_number(const struct real_port *port, const char *name);

struct wire_counts real_port_count(const struct real_port *port);

/* The most that a packet without a GRH or IPv6 carries beside its payload. */
static inline uint32_t real_port_header_bytes(const struct real_port *port)
{
    return port->is_ethernet ? 78 : 42;
}
