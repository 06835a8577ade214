/*
 * Reads the ports of the kernel's RDMA devices from sysfs, which needs no privilege. The module has
 * no state.
 */
#pragma once

#include <limits.h>
#include <net/if.h>
#include <stdbool.h>

#include "abi/limits.h"

#define REAL_SYSFS "/sys"
#define REAL_TEXT_SIZE 128

struct real_port {
    const char *sysfs; /* The root of the tree, normally REAL_SYSFS. */
    char device[LIMIT_NAME_SIZE];
    uint32_t number;
    bool is_active, is_ethernet;
    /* The port is a software device's, as seen by a tenant or in the daemon's folder. */
    bool is_ours;
    uint64_t rate_bps;           /* Zero if it is not known. */
    char interface[IF_NAMESIZE]; /* The network interface, or empty. */
};

/* A port's traffic, including packet headers. */
struct wire_counts {
    uint64_t sent_bytes, sent_packets, received_bytes, received_packets;
    enum {
        WIRE_UNKNOWN,
        WIRE_OF_PORT,
        WIRE_OF_INTERFACE, /* The interface's counters, which include non-RDMA traffic. */
    } source;
};

/*
 * Lists the ports under the root `sysfs` in order of name, and returns their count. The ports keep
 * the pointer `sysfs`.
 */
uint32_t real_ports_list(const char *sysfs, struct real_port ports[LIMIT_PORTS]);

/* The speed of the slowest active real port, or zero if no speed is known. */
uint64_t real_ports_slowest_bps(void);

/* The speed of one real port, or zero if that speed is not known. */
uint64_t real_port_rate_bps(const char *device, uint32_t number);

/* Here and below, `name` is a file's path relative to the port's folder. */
void real_port_path(const struct real_port *port, const char *name, char path[PATH_MAX]);

/* Reads the file's first line. Returns false, with an empty text, if there is none. */
bool real_port_read(const struct real_port *port, const char *name, char text[REAL_TEXT_SIZE]);
bool real_port_read_count(const struct real_port *port, const char *name, uint64_t *count);
/* Returns the number with which the file starts, or zero. */
double real_port_read_number(const struct real_port *port, const char *name);

/* Reads the port's traffic counters, or its interface's if the device has none. */
struct wire_counts real_port_count(const struct real_port *port);

/* The largest overhead of a packet that has neither a GRH nor an IPv6 header. */
static inline uint32_t real_port_header_bytes(const struct real_port *port)
{
    return port->is_ethernet ? 78 : 42;
}
